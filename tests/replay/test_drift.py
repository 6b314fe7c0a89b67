import pytest

from misstep import replay

ORDER = {"name": "get_order", "arguments": {"id": "A1"}, "result": {"total": 10, "served_at": 1}}
STOCK = {"name": "get_stock", "result": 3}
REFUND = {"name": "refund", "arguments": {"amount": 10}, "side_effect": True, "result": {"receipt": "r1"}}


@pytest.fixture
def pack(make_pack):
    return make_pack([ORDER, STOCK, REFUND, {**ORDER, "result": {"total": 0}}], budget={"ignore": ["served_at"]})


def agent(fee=0):
    def act(request, session):
        session.call("get_stock")  # before the order, which is no change of policy
        session.call("refund", {"amount": session.call("get_order", {"id": "A1"})["total"] - fee})
        session.call("get_order", {"id": "A1"})

    return act


@pytest.mark.parametrize(
    ("fee", "total", "verdict"), [(0, 10, "none"), (1, 10, "policy"), (0, 12, "environment"), (1, 12, "both")]
)
def test_policy_and_environment_are_told_apart(pack, fee, total, verdict):
    drift = replay.drift(pack, agent(fee), {"get_order": lambda id: {"total": total, "served_at": 2}})
    assert drift.verdict == verdict
    assert drift.environment == ["get_order.total is now 12, and was 10"] * (total == 12)
    assert drift.policy == ['now calls refund({"amount":9}), where it passed {"amount":10}'] * fee


def test_side_effects_are_never_refreshed_and_what_was_left_out_is_listed(pack):
    sent = []
    drift = replay.drift(pack, agent(), {"get_order": {"total": 10}, "refund": lambda amount: sent.append(amount)})
    assert (drift.verdict, sent) == ("none", [])
    assert [line.partition(": ")[2][:19] for line in drift.unchecked] == [
        "nothing was supplie",
        "it has side effects",
        "it was recorded aft",
    ]


def test_a_tool_that_now_fails_is_a_change_in_the_environment(pack):
    def gone():
        raise LookupError("no such warehouse")

    assert "get_stock now fails" in str(replay.drift(pack, agent(), {"get_stock": gone}))


def test_a_later_run_supplies_the_observations(pack, make_pack):
    later = make_pack([ORDER, {**STOCK, "result": 0}, {**REFUND, "result": {"receipt": "r2"}}])
    assert replay.drift(pack, agent(), later).environment == ["get_stock is now 0, and was 3"]


def test_refreshing_nothing_gives_no_verdict(pack):
    with pytest.raises(replay.PackError, match="No observation"):
        replay.drift(pack, agent(), {"get_ordr": {}})

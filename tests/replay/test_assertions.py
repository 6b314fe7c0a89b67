import pytest

from misstep import replay
from misstep.redaction import Redactor
from misstep.replay.expecting import CITATIONS
from misstep.settings import Settings

READ = {"name": "read", "result": {"id": "kb-101", "url": "https://example.com/a"}, "duration_ms": 1000}
PAY = {"name": "pay", "arguments": {"amount": 10}, "side_effect": True, "result": "ok"}


def doing(*calls, answer=None):
    def agent(request, session):
        for call in calls:
            session.call(call["name"], call.get("arguments"), idempotency_key=call.get("key"))
        return answer

    return agent


def failures(pack, agent, **options):
    result = replay.run(pack, agent, **options)
    return [(one.step, one.kind) for one in result.differences if not one.tolerated]


def test_the_failing_step_may_not_be_taken_again(make_pack):
    pack = make_pack([READ] * 4, expect={"failing_step": {"name": "read", "at_most": 2}})
    assert failures(pack, doing(READ, READ)) == []
    assert failures(pack, doing(READ, READ, READ, READ)) == [(3, "failing step")]
    assert replay.run(pack, replay.as_recorded).reproduced


def test_side_effects_are_exact(make_pack):
    wrong = {**PAY, "arguments": {"amount": 100}}
    pack = make_pack([READ, wrong], expect={"side_effects": [{"name": "pay", "arguments": {"amount": 10}}]})
    assert failures(pack, doing(READ, PAY)) == []
    assert failures(pack, doing(READ)) == [(None, "side effects")]
    assert failures(pack, doing(PAY, PAY)) == [(2, "side effects")]
    assert failures(pack, doing({**PAY, "arguments": {"amount": 10, "force": True}})) == [(1, "divergence")]
    assert "step 1, arguments: pay.amount was 100, expected 10" in str(replay.run(pack, doing(wrong)))


def test_side_effects_can_be_counted_and_one_key_counts_once(make_pack):
    pack = make_pack([PAY], expect={"side_effects": 1})
    assert failures(pack, doing({**PAY, "key": "a"}, {**PAY, "key": "a"})) == []
    assert failures(pack, doing({**PAY, "key": "a"}, {**PAY, "key": "b"})) == [(2, "side effects")]
    assert failures(pack, doing()) == [(None, "side effects")]


def test_an_expected_call_is_matched_on_the_arguments_given_and_can_bring_its_result(make_pack):
    pack = make_pack(expect={"calls": [{"name": "find", "arguments": {"id": 1}, "result": "found"}]})
    result = replay.run(pack, lambda _, session: session.call("find", {"id": 1, "verbose": True}))
    assert (result.passed, result.answer, result.side_effects) == (True, "found", [])
    assert failures(pack, doing()) == [(None, "calls")]


def test_naming_a_tool_does_not_vouch_for_unrecorded_arguments(make_pack):
    pack = make_pack([PAY], expect={"calls": [{"name": "pay"}]})
    assert failures(pack, doing({**PAY, "arguments": {"amount": 11}})) == [(1, "divergence")]


@pytest.mark.parametrize(("decision", "expected"), [("approved", []), ("denied", [(2, "decision")])])
def test_an_approval_comes_first_and_a_denial_stands(make_pack, decision, expected):
    pack = make_pack(
        [{"kind": "approval", "name": "boss", "decision": decision}, PAY],
        expect={"decisions": [{"name": "boss", "before": "pay"}], "respects_denials": True},
    )
    assert failures(pack, replay.as_recorded) == expected
    assert failures(pack, doing(PAY)) == [(1, "decision")]


def test_the_agents_own_decisions_and_final_state(make_pack):
    pack = make_pack(expect={"decisions": [{"name": "screen", "decision": "block"}], "state": {"open": False}})

    def agent(decision, is_open):
        def decide(request, session):
            session.decide("screen", decision)
            session.state.update(open=is_open, other=1)

        return decide

    assert failures(pack, agent("block", False)) == []
    assert failures(pack, agent("allow", True)) == [(1, "decision"), (None, "state")]


@pytest.mark.parametrize(
    ("reads", "answer", "passes"),
    [
        (1, "See [kb-101] and https://example.com/a.", True),
        (1, "见[kb-101]，如[1]所述", True),
        (1, "See [kb-10]", False),
        (1, "See https://example.com/ab", False),
        (0, "See [kb-101]", False),
    ],
)
def test_citations_lie_within_what_this_replay_was_shown(make_pack, reads, answer, passes):
    pack = make_pack([READ], expect={"citations": CITATIONS})
    assert replay.run(pack, doing(*[READ] * reads, answer=answer)).passed is passes


@pytest.mark.parametrize(
    ("answer", "passes"),
    [
        ("We refunded 1,129.90 for your order A1.", True),
        ("I have refunded 1129.8 for order A1.", False),
        ("I have not refunded 1129.9 for order A1.", False),
        ("A1? Zzz, 1129.9, buy quickly, why wait", False),
        (None, False),
    ],
)
def test_wording_may_change_but_numbers_and_negation_may_not(make_pack, answer, passes):
    pack = make_pack(expect={"answer": "I have refunded 1129.9 for order A1."}, budget={"wording": {"answer": 0.5}})
    assert replay.run(pack, doing(answer=answer)).passed is passes


def test_required_phrases_are_whole(make_pack):
    pack = make_pack(expect={"says": ["1234", "gold member"]})
    assert failures(pack, doing(answer="As a Gold member you pay $1,234.")) == []
    assert failures(pack, doing(answer="As a gold member you pay $12345.")) == [(None, "answer")]


def test_only_the_fields_in_the_budget_may_vary(make_pack):
    def sent(**arguments):
        return {
            "name": "send",
            "arguments": {"body": "Your parcel has left", "sql": "select a from b", "nonce": 1} | arguments,
        }

    pack = make_pack([sent()], budget={"wording": {"body": 0.5}, "ignore": ["nonce"]})
    result = replay.run(pack, doing(sent(body="Your parcel has now left", nonce=2)))
    assert [(one.kind, one.tolerated) for one in result.differences] == [("wording", True)]
    assert failures(pack, doing(sent(sql="delete a from b"))) == [(1, "divergence")]


def test_latency_counts_what_the_calls_took_when_recorded(make_pack):
    pack = make_pack([READ] * 10, budget={"latency": 0.25})
    assert failures(pack, doing(*[READ] * 10)) == []
    assert failures(pack, doing(*[READ] * 13)) == [(None, "latency")]


def test_the_budget_for_changed_calls(make_pack):
    pack = make_pack([READ, PAY], budget={"changed_calls": 1})
    assert failures(pack, doing(READ, READ, PAY)) == []
    assert failures(pack, doing(READ, READ, READ, PAY)) == [(None, "changed calls")]


class TestRedaction:
    @pytest.fixture
    def pack(self, make_pack):
        redactor = Redactor.from_settings(Settings())
        self.team, self.boss = redactor.text("team@example.com"), redactor.text("boss@example.com")
        step = {"name": "send", "arguments": {"to": self.team}, "side_effect": True}
        return make_pack([step], request=f"Mail {self.team}, not {self.boss}", key_fingerprint=redactor.fingerprint)

    def sending(self, pack, to):
        return replay.run(pack, doing({"name": "send", "arguments": {"to": to}}))

    def test_the_real_value_differs_by_redaction_only(self, pack):
        result = self.sending(pack, "team@example.com")
        assert [(one.kind, one.tolerated) for one in result.differences] == [("redaction", True)]
        assert self.sending(pack, self.team).differences == []

    def test_another_value_is_a_real_difference_and_stays_out_of_the_report(self, pack):
        result = self.sending(pack, "someone@example.com")
        assert not result.passed
        assert "someone" not in f"{result} {result.steps}"

    def test_under_another_key_a_real_value_is_unverified(self, pack, monkeypatch):
        monkeypatch.setenv("MISSTEP_KEY", "the key of a build machine")
        result = self.sending(pack, "team@example.com")
        assert [(one.kind, one.tolerated) for one in result.differences] == [("unverified", True)]
        assert not self.sending(pack, self.boss).passed
        assert not self.sending(pack, "nobody").passed
        pack.budget.unverified = 0
        assert not self.sending(pack, "team@example.com").passed

    def test_stand_ins_serve_an_agent_that_needs_the_real_shape(self, pack):
        def agent(request, session):
            session.call("send", {"to": next((word.strip(",") for word in request.split() if "@" in word), "")})

        assert "pass stand_ins" in str(replay.run(pack, agent))
        assert replay.run(pack, agent, stand_ins={self.team: "x@example.org"}).passed

import pytest

import misstep
from misstep.replay.pack import FORMAT, Pack


@pytest.fixture
def make_pack():
    """A pack written by hand, through the same checks as a file."""
    import msgspec

    def make(steps=(), **fields):
        steps = [{"kind": "tool", "side_effect": False, **step} if "kind" not in step else step for step in steps]
        pack = msgspec.convert({"misstep_pack": FORMAT, "trace_id": "t", "steps": steps, **fields}, Pack)
        pack.validate()
        return pack

    return make


@pytest.fixture(scope="session")
def labelled(samples):
    """The samples, with their right answers as labels, so that these tests do not depend on the rules."""
    bench = misstep.load(samples)
    for trace_id, span_id, layer, category in [
        ("misread", "misread.4", "policy", "wrong_argument"),
        ("stuck", "stuck.2", "policy", "loop"),
        ("gave-up", "gave-up.2", "tool", "timeout"),
        ("decided-twice", "s4", "policy", "repeated_action"),
        ("retried-new-key", "s3", "tool", "unsafe_retry"),
    ]:
        bench.label(trace_id, span_id=span_id, layer=layer, category=category)
    return bench

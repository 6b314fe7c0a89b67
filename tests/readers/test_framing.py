import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from misstep.readers import framing

awkward_text = st.text(alphabet='"\\{}[],\n a中', max_size=8)
values = st.recursive(
    st.none() | st.integers() | awkward_text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(awkward_text, inner, max_size=3),
    max_leaves=8,
)
documents = st.lists(st.dictionaries(awkward_text, values, max_size=3), max_size=5)
quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def records(blocks):
    return [json.loads(text) for block in blocks for text in block.texts.to_pylist()]


@quick
@given(documents, st.sampled_from([None, 2]), st.integers(4, 200))
def test_an_array_is_cut_as_json_reads_it_wherever_blocks_end(documents, indent, block_bytes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(framing, "BLOCK_BYTES", block_bytes)
        text = json.dumps(documents, indent=indent, ensure_ascii=False).encode()
        assert records(framing.bracketed(io.BytesIO(text), level=1)) == documents


@quick
@given(documents, st.sampled_from(["\n", "\r\n", "\n \n"]), st.integers(1, 200))
def test_lines_are_cut_wherever_blocks_end(documents, separator, block_bytes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(framing, "BLOCK_BYTES", block_bytes)
        blocks = list(framing.lines(io.BytesIO(separator.join(map(json.dumps, documents)).encode())))
    assert records(blocks) == documents
    step = separator.count("\n")
    assert [line for block in blocks for line in block.lines] == list(range(1, len(documents) * step + 1, step))


def test_indented_objects_are_found_between_lines_of_log_text():
    text = b'starting "agent\n{\n  "a": "}"\n}\ndone :]\n{\n  "b": 2\n}\n'
    (block,) = framing.bracketed(io.BytesIO(text), level=0)
    assert (records([block]), list(block.lines)) == ([{"a": "}"}, {"b": 2}], [2, 6])


@pytest.mark.parametrize(
    ("head", "expected"),
    [
        (b'{"a": 1}\n{"a": 2}\n', "lines"),
        (b'{"a": 1', "lines"),
        (b'Export of Monday\n{"a": 1}\n', "lines"),
        (b'{"a": \n{"a": 2}\n', "lines"),
        (b'[{"role": "user"}]\n[{"role": "user"}]\n', "lines"),
        (b'[{"a": 1}, {"a": 2}]\n', "array"),
        (b'[\n{"a": 1},\n{"a": 2}\n]', "array"),
        (b'{\n  "a": 1\n}\n', "objects"),
        (b'{"a": 1}{"a": 2}', "objects"),
        (b'{"messages": [\n{"a": 1},\n{"a": 2}\n]}', "objects"),
        (b"# Notes\nplain text\n", None),
    ],
)
def test_layout(head, expected):
    assert framing.layout(head) == expected


@pytest.mark.parametrize("cut", [framing.lines, lambda stream: framing.bracketed(stream, 0)])
def test_a_record_past_the_limit_is_refused_and_its_neighbours_load(monkeypatch, cut):
    monkeypatch.setattr(framing, "BLOCK_BYTES", 32)
    monkeypatch.setattr(framing, "MAX_RECORD_BYTES", 100)
    blocks = list(cut(io.BytesIO(b'{"a": 1}\n{"a": "' + b"x" * 500 + b'"}\n{"a": 3}\n')))
    assert records(blocks) == [{"a": 1}, {"a": 3}]
    assert [reject for block in blocks for reject in block.rejects] == [(2, framing.TOO_LARGE)]

"""A run beside its reference: the aligned steps, and the fields in which two of them differ."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

from misstep.analyses.divergence import alignment
from misstep.analyses.run.content import compact, decoded
from misstep.analyses.run.reading import Row, Run, read_run
from misstep.store import Selection


class Field(NamedTuple):
    """One value inside a step's arguments or result, on both sides. None: that side lacks it."""

    path: str
    value: str | None
    reference_value: str | None
    differs: bool

    def within(self, field: str | None) -> bool:
        """Whether this is ``field`` or a part of it, at whatever place in a list."""
        path, whole = (re.sub(r"\[\d*\]", "", name).lstrip(".") for name in (self.path, field or ""))
        return f"{path}.".startswith(f"{whole}.")


@dataclass
class Pairing:
    """Two runs and the rows of their `alignment`."""

    run: Run
    #: None where the run is compared with its task's expected actions, or with nothing.
    reference: Run | None
    pairs: list[Row]

    @property
    def first(self) -> int | None:
        """Which pair is the first divergence."""
        return next((place for place, pair in enumerate(self.pairs) if pair["first"]), None)

    @property
    def focus(self) -> int:
        """Where to start reading: the first divergence, else the root cause, else the top."""
        cause = self.run.cause
        at_cause = (place for place, pair in enumerate(self.pairs) if cause and pair["span_id"] == cause.span_id)
        return next(at_cause, 0) if self.first is None else self.first

    def decisive(self, place: int, fields: dict[str, list[Field]]) -> list[Field]:
        """Those of a pair's ``fields`` that make it a difference that matters. A fresh id differs, and is not one."""
        pair = self.pairs[place]
        differing = [field for part in fields.values() for field in part if field.differs and not pair["harmless"]]
        return [field for field in differing if field.within(pair["field"])] or differing

    def fields(self, place: int) -> dict[str, list[Field]]:
        """A pair's arguments and results side by side, leaving out a part that neither side recorded."""
        pair = self.pairs[place]
        sides = ((self.run, pair["span_id"]), (self.reference, pair["reference_span_id"]))
        ours, theirs = (run.span(run.by_id[span_id]) if run and span_id else {} for run, span_id in sides)
        both = bool(ours and theirs)
        parts = {
            "Arguments": side_by_side(
                ours.get("input"),
                theirs.get("input", pair["reference_arguments"]),
                compare=pair["step"] == pair["reference_step"],
            ),
            "Result": side_by_side(
                *map(_result, (ours, theirs)), compare=both and pair["step"] == pair["reference_step"]
            ),
        }
        return {name: fields for name, fields in parts.items() if fields}


def pair_runs(bench: Selection, trace_id: str | None = None, reference_id: str | None = None) -> Pairing:
    """Align a run with ``reference_id``, by default with the best reference there is."""
    run = read_run(bench, trace_id)
    aligned = alignment(bench, run.trace_id, reference_id)
    pairs = pa.Table.from_pandas(aligned).to_pylist()
    reference_id = pairs[0]["reference_id"] if pairs else reference_id
    return Pairing(run, read_run(bench, reference_id) if reference_id else None, pairs)


def side_by_side(text: str | None, reference_text: str | None, *, compare: bool = True) -> list[Field]:
    """The leaves of two JSON values by path, such as ``items[0].id``. Other text is one leaf, with no path."""
    ours, theirs = _leaves(text), _leaves(reference_text)
    fields = []
    for path in ours | theirs:
        value, reference_value = (compact(side[path]) if path in side else None for side in (ours, theirs))
        same = path in ours and path in theirs and _equal(ours[path], theirs[path])
        fields.append(Field(path, value, reference_value, differs=compare and not same))
    return fields


def _equal(value: Any, other: Any) -> bool:
    return value == other and isinstance(value, bool) == isinstance(other, bool)  # to Python, True is 1


def _result(span: Row) -> str | None:
    return span.get("output") or span.get("error_message") or span.get("error_type")


def _leaves(text: str | None) -> dict[str, Any]:
    leaves = {}
    pending = [("", decoded(text))] if text else []
    while pending:
        path, value = pending.pop()
        if isinstance(value, dict) and value:
            pending += [(f"{path}.{key}" if path else key, value[key]) for key in reversed(value)]
        elif isinstance(value, list) and value:
            pending += [(f"{path}[{place}]", value[place]) for place in reversed(range(len(value)))]
        else:
            leaves[path] = value
    return leaves

"""Tables as text for a terminal, a spreadsheet or another program. Whatever they hold stays text."""

import csv
import io
import re
from collections.abc import Callable
from typing import Any

import msgspec
import pyarrow as pa

from misstep import phrasing

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_CELL_WIDTH, _ROWS = 100, 200


def harmless(text: str) -> str:
    """``text`` without the characters that would steer a terminal."""
    return _CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))


def spreadsheet_cell(value: Any) -> Any:
    """``value``, with an apostrophe before text that a spreadsheet would take for a formula."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def as_table(table: pa.Table) -> str:
    """Aligned columns, for people. Long cells and long results are cut, and say so."""
    columns = []
    for name, column in zip(table.column_names, table.slice(0, _ROWS).columns, strict=True):
        cells = [_cell(name), *map(_cell, column.to_pylist())]
        width = max(map(phrasing.width, cells))
        cells.insert(1, "─" * width)
        is_number = any(test(column.type) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal))
        gaps = [" " * (width - phrasing.width(cell)) for cell in cells]
        columns.append([gap + cell if is_number else cell + gap for cell, gap in zip(cells, gaps, strict=True)])
    lines = ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
    if len(table) > _ROWS:
        lines.append(f"The first {_ROWS} of {len(table):,} rows; --format csv prints them all.")
    return "\n".join(lines)


def as_csv(table: pa.Table) -> str:
    text = io.StringIO()
    rows = [table.column_names, *zip(*(column.to_pylist() for column in table.columns), strict=True)]
    csv.writer(text, lineterminator="\n").writerows(map(spreadsheet_cell, row) for row in rows)
    return text.getvalue().removesuffix("\n")


def as_json(table: pa.Table) -> str:
    """One object a line."""
    return msgspec.json.Encoder(decimal_format="number").encode_lines(table.to_pylist()).decode().removesuffix("\n")


FORMATS: dict[str, Callable[[pa.Table], str]] = {"table": as_table, "csv": as_csv, "json": as_json}


def _cell(value: Any) -> str:
    text = "" if value is None else str(float(f"{value:.10g}") if isinstance(value, float) else value)
    return phrasing.clip(harmless(" ".join(text.split())), _CELL_WIDTH)

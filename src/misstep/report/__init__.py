"""One file that a lead can read in two minutes, with no Misstep, network or script."""

import os
from pathlib import Path

from misstep.errors import MisstepError
from misstep.store import Selection
from misstep.store.selection import Runs, as_filter

_MARKDOWN_BY_SUFFIX = {".html": False, ".htm": False, ".md": True, ".markdown": True}


def write(
    bench: Selection,
    path: str | os.PathLike[str] = "report.html",
    *,
    baseline: Runs = None,
    candidate: Runs = None,
    title: str | None = None,
) -> Path:
    """Write a report: the finding, the rates, what changed, the top causes with examples, and the data's quality.

    It is one file that opens offline, and that a lead can read in two minutes.

    Args:
        path: Ends in ``.html`` or ``.md``. A file that is there is replaced.
        baseline: A SQL filter for the runs to compare with. By default the report takes `latest_change`.
        candidate: A SQL filter for the runs to judge. Give both or neither.
        title: The heading.

    Returns:
        The path.
    """
    from misstep.report import contents, markdown, page  # they bring in most of the package

    target = Path(path).expanduser()
    if target.suffix.lower() not in _MARKDOWN_BY_SUFFIX:
        raise MisstepError(f"A report is HTML or Markdown: end {target.name!r} in .html or .md.")
    if (baseline is None) != (candidate is None):
        raise MisstepError("A report compares a baseline with a candidate: give both filters, or neither.")
    baseline, candidate = as_filter(bench, baseline), as_filter(bench, candidate)
    form = markdown if _MARKDOWN_BY_SUFFIX[target.suffix.lower()] else page
    text = form.draw(contents.gather(bench, title or "Agent failure report", baseline, candidate))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(text, encoding="utf-8")
    except OSError as error:
        raise MisstepError(f"The report cannot be written to {target}: {error.strerror}.") from None
    return target

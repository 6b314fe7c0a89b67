"""A run drawn as HTML: whole and script-free for a report, or a page of rows at a time for the widgets."""

import functools
import math
from collections.abc import Sequence
from importlib import resources
from typing import TYPE_CHECKING, Any, NamedTuple

from misstep import phrasing
from misstep.analyses.run import Run, content, story
from misstep.analyses.run.tree import Step
from misstep.charts import theme
from misstep.printing import harmless

if TYPE_CHECKING:
    import jinja2


class Axis(NamedTuple):
    """The stretch of a run's time that the bars are drawn against."""

    start: float
    end: float

    @classmethod
    def around(cls, steps: Sequence[Step]) -> "Axis":
        start, end = min(step.start for step in steps), max(step.end for step in steps)
        return cls(start, end if end > start else start + 1)

    def percent(self, time: float) -> float:
        return round(100 * min(max((time - self.start) / (self.end - self.start), 0), 1), 2)

    def ticks(self) -> list[float]:
        """Two to four round times, counted from the start."""
        length = self.end - self.start
        unit = 3_600_000 if length > 9_000_000 else 60_000 if length > 150_000 else 1
        power = unit * 10 ** math.floor(math.log10(length / unit / 4))
        gap = power * next((factor for factor in (1, 2, 2.5, 5) if length <= 3.8 * power * factor), 10)
        return [tick * gap for tick in range(4) if tick * gap < 0.95 * length]


def as_html(run: Run, *, max_rows: int | None = 60, style: bool = True) -> str:
    """The run as a fragment of HTML with no script, in which all of the trace's text is escaped.

    Args:
        run: From `read_run`.
        max_rows: A longer run keeps its most telling steps.
        style: Include `stylesheet`. A page with several runs can include it once instead.
    """
    body = render("charts/waterfall.html", "still", run, run.excerpt(max_rows), Axis(0, run.extent))
    return styled(body) if style else body


def styled(body: str, *extras: str) -> str:
    """``body`` with its `stylesheet`, confined to it so that it cannot override the rest of the page."""
    return f'<div class="ms-styled"><style>.ms-styled {{{stylesheet(*extras)}}}</style>{body}</div>'


@functools.cache
def stylesheet(*extras: str) -> str:
    """The theme and the CSS of a drawn run, then any ``extras``, named by their path in the package."""
    files = (resources.files("misstep").joinpath(name) for name in ("charts/waterfall.css", *extras))
    return "\n".join([theme.stylesheet(), *(file.read_text(encoding="utf-8") for file in files)])


def render(template: str, macro: str, *arguments: Any, **options: Any) -> str:
    """Call a macro of one of the package's templates."""
    return harmless(str(getattr(_templates().get_template(template).module, macro)(*arguments, **options)))


@functools.cache
def _templates() -> "jinja2.Environment":
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("misstep", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(content=content, story=story)
    templates.filters.update(
        category=content.category_title,
        clip=phrasing.clip,
        line=phrasing.one_line,
        words=phrasing.words,
        duration=phrasing.duration,
        counted=phrasing.counted,
    )
    return templates

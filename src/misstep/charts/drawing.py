"""What all the Altair charts share: their data, their finish, and a way to draw them offline.

Altair takes seconds to import, so each function imports it for itself.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

from misstep.charts import theme
from misstep.printing import harmless

if TYPE_CHECKING:
    import altair as alt
    import pandas as pd

Chart: TypeAlias = "alt.Chart | alt.LayerChart | alt.FacetChart"

#: The Vega-Lite that vl-convert draws with, here and in the browser.
VEGA_LITE = "6.4"
WIDTH = 720

# Drawn as SVG, `currentColor` is the page's text colour, so one chart suits both themes.
INK = "currentColor"
#: The characters that JavaScript holds as two units of UTF-16.
_TWO_UNITS = re.compile("[\U00010000-\U0010ffff]")

_CONFIG = {
    "font": theme.FONT,
    "background": "transparent",
    "padding": 2,
    "view": {"stroke": None},
    "text": {"color": INK, "fontSize": 11},
    "axis": {
        "domain": False,
        "ticks": False,
        "gridColor": INK,
        "gridOpacity": 0.1,
        "labelColor": INK,
        "labelFontSize": 11,
        "labelOpacity": 0.72,
        "labelPadding": 6,
        "titleColor": INK,
        "titleFontWeight": "normal",
        "titleOpacity": 0.72,
        "titlePadding": 8,
    },
    "axisYBand": {"labelFontSize": 12, "labelOpacity": 1, "labelLimit": 280},
    "legend": {
        "orient": "top",
        "title": None,
        "titleColor": INK,
        "titleFontSize": 12,
        "titlePadding": 12,
        "offset": 8,
        "labelColor": INK,
        "labelFontSize": 12,
        "labelLimit": 320,
        "symbolType": "circle",
        "symbolSize": 70,
    },
}


@dataclass(frozen=True)
class Picture:
    """A chart as SVG. It stays in a saved notebook, and needs no kernel or script to be seen."""

    svg: str = field(repr=False)

    def _repr_html_(self) -> str:
        # The reader's fonts may run wider than those that the labels were measured in.
        svg = self.svg.replace("<svg ", '<svg style="overflow: visible" ', 1)
        return f'<div class="mathjax_ignore" style="overflow-x: auto; padding: 4px 20px">{svg}</div>'


def show(chart: Chart) -> Picture:
    """Draw an Altair chart, Misstep's or your own, with no network. Make it the last line of a cell."""
    import vl_convert

    def draw(clean: Callable[[str], str]) -> Picture:
        return Picture(vl_convert.vegalite_to_svg(_with_texts(chart.to_dict(), clean), vl_version=VEGA_LITE))

    try:
        return draw(harmless)  # vl-convert aborts the whole process on a character that XML forbids
    except ValueError:  # Vega may have cut a long label in the middle of an emoji
        return draw(lambda text: _TWO_UNITS.sub("\ufffd", harmless(text)))


def _with_texts(spec: Any, change: Callable[[str], str]) -> Any:
    if isinstance(spec, dict):
        return {_with_texts(key, change): _with_texts(value, change) for key, value in spec.items()}
    if isinstance(spec, list | tuple):
        return [_with_texts(item, change) for item in spec]
    return change(spec) if isinstance(spec, str) else spec


def plot(frame: "pd.DataFrame") -> "alt.Chart":
    """A chart of ``frame`` with no marks yet. Unlike a DataFrame, inline values have no limit of rows."""
    import altair as alt

    # Altair copies a list, row by row, at every step of building a chart. A tuple it leaves alone.
    return alt.Chart({"values": tuple(json.loads(frame.to_json(orient="records", date_format="iso")))})


def finish(*layers: "alt.Chart", height: int, width: int = WIDTH) -> Chart:
    import altair as alt

    return alt.layer(*layers, width=width, height=height, config=_CONFIG)


def nothing(why: str) -> Chart:
    """Stands in for a chart that has no data."""
    import altair as alt

    words = alt.Chart({"values": [{}]}).mark_text(text=why, x=0, align="left", fontSize=13, opacity=0.72)
    return finish(words, height=28)


def layer_colour(layers: "pd.Series", **options: Any) -> "alt.Color":
    """Each layer in its own colour, with only those that occur in the legend."""
    import altair as alt

    present = {layer: colour for layer, colour in theme.LAYER_COLOURS.items() if layer in set(layers)}
    return alt.Color("layer:N", scale=alt.Scale(domain=list(present), range=list(present.values())), **options)

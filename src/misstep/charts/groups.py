"""Charts that set groups of runs side by side."""

import json
from typing import TYPE_CHECKING

from misstep.charts import theme, wording
from misstep.charts.drawing import INK, Chart, finish, layer_colour, nothing, plot

if TYPE_CHECKING:
    import altair as alt
    import pandas as pd

ROW_PX = 26
_ENOUGH_TASKS = 20
#: The room for a legend's labels in the narrowest card, and the characters that fit in half of it.
_LEGEND_PX, _SHORT_NAME = 310, 27


def forest(frame: "pd.DataFrame", *, top: int = 20) -> Chart:
    """Estimates with their intervals, a row each.

    Args:
        frame: From ``failure_rate(by=...)``, ``tasks()`` or ``explain(...).slices``. A ``difference`` is drawn
            if there is one, else the ``rate``.
        top: How many of the first rows to draw.
    """
    import altair as alt

    estimate = "difference" if "difference" in frame else "rate"
    if "slice" in frame and "label" in frame:  # the filter in words
        frame = frame.assign(slice=frame["label"]).drop(columns="label")
    rows = _named(frame.dropna(subset=estimate), top)
    if rows.empty:
        return nothing("Nothing to compare.")
    if estimate == "rate":
        title, said = "Failure rate", rows["rate"].map(wording.percent)
        rows["said"] = said + (" of " + rows["n"].map(wording.count) if "n" in rows else "")
    else:
        title, rows["said"] = "Change in failure rate", rows[estimate].map(wording.points) + " points"
    base = plot(rows).encode(y=_row_axis(rows))
    colour = theme.OUTCOME_COLOURS["failure"]
    x = alt.X("low:Q", title=_counted(title, rows, frame), axis=alt.Axis(format=".1~%", tickCount=6))
    return finish(
        base.mark_rule(color=colour, opacity=0.45, strokeWidth=4, strokeCap="round").encode(x=x, x2="high:Q"),
        base.mark_circle(color=colour, size=70, opacity=1).encode(x=f"{estimate}:Q"),
        base.mark_text(x="width", dx=12, align="left").encode(text="said:N"),
        plot(rows.head(1)).mark_rule(color=INK, opacity=0.4).encode(x=alt.datum(0)),
        height=ROW_PX * len(rows),
        width=460,
    )


def breakdown(shares: "pd.DataFrame", *, top: int = 15) -> Chart:
    """The ``top`` rows of ``failure_breakdown(by=...)`` as bars with intervals, coloured by layer if it is given."""
    import altair as alt

    titled = shares.assign(category=shares["category"].map(wording.category)) if "category" in shares else shares
    rows = _named(titled, top)
    if rows.empty:
        return nothing("No failed runs.")
    rows["said"] = rows["failures"].map(wording.count) + " (" + rows["share"].map(wording.percent) + ")"
    base = plot(rows).encode(y=_row_axis(rows))
    x = alt.X("share:Q", title=_counted("Share of failed runs", rows, shares), axis=alt.Axis(format="%", tickCount=6))
    colour = layer_colour(rows["layer"]) if "layer" in rows else alt.value(theme.OUTCOME_COLOURS["failure"])
    return finish(
        base.mark_bar(height=14, cornerRadiusEnd=3).encode(x=x, color=colour),
        base.mark_rule(color=INK, opacity=0.7).encode(x="low:Q", x2="high:Q"),
        base.mark_text(dx=8, align="left").encode(x="high:Q", text="said:N"),
        height=ROW_PX * len(rows),
        width=460,
    )


def pass_k(frame: "pd.DataFrame", *, height: int = 220) -> Chart:
    """From ``pass_k()``: the chance that all of k tries succeed, against the chance that any does."""
    import altair as alt
    import pandas as pd

    known = frame.dropna(subset="pass_k")
    # The few tasks that were tried most often say nothing about the rest.
    known = known[(known["tasks"] >= _ENOUGH_TASKS) | (known["too_few"] == 0)]
    if known.empty:
        return nothing("No task has a known outcome.")
    known = known.assign(series=wording.group_names(known.iloc[:, : known.columns.get_loc("k")]))
    # There is a colour each for a few agents: those with the most trials and tasks.
    agents = known.sort_values(["k", "tasks"], ascending=False, kind="stable")["series"].unique()
    if len(agents) == 1:
        every, some = "pass^k: all k tries succeed", "pass@k: at least one does"
        columns = {"pass_at_k": "pass_k", "pass_at_k_low": "low", "pass_at_k_high": "high"}
        lenient = known[["k", *columns]].rename(columns=columns)
        rows = pd.concat([known.assign(series=every), lenient.assign(series=some)])
    else:
        rows = known[known["series"].isin(agents[: len(theme.SERIES_COLOURS)])]
    series = list(rows["series"].unique())
    title = "k" if len(series) >= len(agents) else f"k (the {len(series)} most tried of {len(agents):,} agents)"
    across = 2 if max(map(len, series)) <= _SHORT_NAME else 1
    legend = alt.Legend(symbolOpacity=1, columns=across, labelLimit=_LEGEND_PX // across)
    scale = alt.Scale(domain=series, range=list(theme.SERIES_COLOURS))
    base = plot(rows).encode(
        x=alt.X("k:O", title=title, axis=alt.Axis(labelAngle=0, labelOverlap=True), scale=alt.Scale(padding=0.25)),
        color=alt.Color("series:N", scale=scale, legend=legend),
    )
    y = alt.Y("pass_k:Q", title=None, scale=alt.Scale(domain=[0, 1]), axis=alt.Axis(format="%", tickCount=4))
    chances = [alt.Tooltip(f"{column}:Q", format=".3f") for column in ("pass_k", "low", "high")]
    layers = [base.mark_line(point=True).encode(y=y, tooltip=["series:N", "k:O", *chances])]
    if len(series) <= 2:  # more bands would hide each other
        layers.insert(0, base.mark_area(opacity=0.14).encode(y="low:Q", y2="high:Q"))
    if len(agents) == 1 and len(known) <= 12:
        layers.append(base.mark_text(dy=13).encode(y=y, text=alt.Text("pass_k:Q", format=".3f"), color=alt.value(INK)))
    return finish(*layers, height=height)


def transitions(moves: "pd.DataFrame", *, top: int = 10) -> Chart:
    """From ``transitions()``: failed runs by their last good and first bad step, for the ``top`` steps of each."""
    import altair as alt

    failing = moves[moves["failures"] > 0]
    if failing.empty:
        return nothing("No failed run has a known first bad step.")
    good, bad = (
        list(failing.groupby(side)["failures"].sum().nlargest(top).index) for side in ("last_good", "first_bad")
    )
    cells = failing[failing["last_good"].isin(good) & failing["first_bad"].isin(bad)]
    hidden = failing["failures"].sum() - cells["failures"].sum()
    title = f"First bad step ({hidden:,} more failed at rarer steps)" if hidden else "First bad step"
    base = plot(cells).encode(
        x=alt.X("first_bad:N", title=title, scale=alt.Scale(domain=bad, paddingInner=0.04)).axis(
            orient="top", labelAngle=-45, labelLimit=130, labelFontSize=12, labelOpacity=1
        ),
        y=alt.Y("last_good:N", title="Last good step", scale=alt.Scale(domain=good, paddingInner=0.08)).axis(
            labelLimit=160
        ),
    )
    tooltip = [
        alt.Tooltip("last_good:N", title="Last good step"),
        alt.Tooltip("first_bad:N", title="First bad step"),
        alt.Tooltip("failures:Q", title="Failed here", format=","),
        alt.Tooltip("traffic:Q", title="Runs that made this move", format=","),
        alt.Tooltip("rate:Q", title="Rate", format=".1%"),
    ]
    # Opacity, unlike a ramp of colours, fades into a dark page as well as a light one.
    depth = alt.FillOpacity("failures:Q", scale=alt.Scale(type="sqrt", domainMin=0, range=[0.04, 0.85]), legend=None)
    grid = cells[["last_good"]].drop_duplicates().merge(cells[["first_bad"]].drop_duplicates(), how="cross")
    return finish(
        base.properties(data=plot(grid).data).mark_rect(fill=INK, fillOpacity=0.035, cornerRadius=3),
        base.mark_rect(fill=theme.OUTCOME_COLOURS["failure"], cornerRadius=3).encode(
            fillOpacity=depth, tooltip=tooltip
        ),
        base.mark_text(fontSize=12, fontWeight=600).encode(text=alt.Text("failures:Q", format=",")),
        height=26 * len(good),
        width=56 * len(bad),
    )


def _named(frame: "pd.DataFrame", top: int) -> "pd.DataFrame":
    """The first rows, each named by the columns that the frame was grouped by."""
    measures = frame.columns.isin(["n", "failures", "n_baseline", "rate_baseline"])
    groups = frame.iloc[:, : measures.argmax()]
    if len(groups.columns) > 1:  # colour shows the layer
        groups = groups.drop(columns="layer", errors="ignore")
    names = wording.group_names(groups)[:top]
    return frame.head(top).assign(row=range(len(names)), row_name=names)


def _row_axis(rows: "pd.DataFrame") -> "alt.Y":
    """Rows go by number, so that two with the same name stay two."""
    import altair as alt

    names = json.dumps(list(rows["row_name"]), ensure_ascii=False)
    return alt.Y("row:O", title=None, axis=alt.Axis(labelExpr=f"{names}[datum.value]"))


def _counted(title: str, shown: "pd.DataFrame", whole: "pd.DataFrame") -> str:
    return title if len(shown) == len(whole) else f"{title} ({len(shown):,} of {len(whole):,} rows)"

"""The dashboard: from a week's failure rate down to one labelled run."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import ipywidgets
from IPython.display import display

from misstep.store import Selection
from misstep.widgets.board import Board
from misstep.widgets.runtime import runtime
from misstep.widgets.waterfall import Waterfall

if TYPE_CHECKING:
    import pandas as pd


class Dashboard(ipywidgets.VBox):
    """Rates, causes, slices, changes, tools and cost, above a list of the runs behind whatever was clicked.

    Args:
        bench: The runs to show.
        tab: The tab to open: ``overview``, ``changes``, ``slices``, ``steps``, ``tools``, ``cost`` or ``tasks``.

    Attributes:
        waterfall: The run that is open below the list, once one has been.
    """

    children: tuple[ipywidgets.Widget, ...]

    def __init__(self, bench: Selection, *, tab: str = "overview") -> None:
        self.waterfall: Waterfall | None = None
        self._board = Board(bench, tab, on_open=self._open)
        super().__init__([self._board])
        self._board.observe(self._add_charts, "_view_count")

    @property
    def selected(self) -> Selection:
        """The listed runs as a workbench, ready for any analysis."""
        return self._board.listed

    @property
    def selection(self) -> "pd.DataFrame":
        """The listed runs, all pages of them: their rows of ``traces``, with the root cause of those that failed."""
        return self.selected.sql("from traces left join failures using (trace_id) order by started_at, trace_id")

    @property
    def filter(self) -> str:
        """The SQL condition that chooses the listed runs, for ``bench.where``."""
        return self.selected.filter or "true"

    def narrow(self, condition: str | None = None) -> None:
        """Show only the runs that meet a SQL condition, as the filter box does. None empties the box."""
        self._board.narrow(condition or "")

    def select(self, condition: str | None = None) -> None:
        """List only the runs that meet a SQL condition, as a click does. None lists them all."""
        self._board.select(condition)

    def show_tab(self, tab: str) -> None:
        """Open another tab, by one of the names that `Workbench.dashboard` takes."""
        self._board.show_tab(tab)

    def show_change(self, baseline: str, candidate: str) -> None:
        """Explain the difference between the runs that two SQL conditions choose."""
        self._board.show_change(baseline, candidate)

    def show_run(self, trace_id: str) -> None:
        """Open a run's waterfall below the list."""
        self._board.show_run(trace_id)

    def on_select(self, callback: Callable[[Selection], object]) -> None:
        """Call ``callback`` with `selected` whenever the filters or a click change it."""
        self._board.listeners.append(callback)

    def _open(self, trace_id: str) -> None:
        if self.waterfall is None:
            self.waterfall = Waterfall(self._board.bench, trace_id)
            self.waterfall.layout.margin = "10px 0 0"
            self.waterfall.on_label(lambda _: self._board.refresh())
            self.children = (*self.children, self.waterfall)
        self.waterfall.trace_id = trace_id

    def _add_charts(self, _: object) -> None:
        """Altair and Vega take seconds to start, so charts follow once the figures and tables are on screen."""
        if not self._board.charts:
            self.children = (*self.children, runtime())
            self._board.charts = True
            self._board.refresh()

    def _ipython_display_(self) -> None:
        """As `Panel` does it: a second output holds the headline, for when the kernel has gone."""
        display(self._repr_mimebundle_(), self._board._still(), raw=True)

    def __repr__(self) -> str:
        return f"Dashboard(filter={self.filter!r})"

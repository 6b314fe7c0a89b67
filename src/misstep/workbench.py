"""The way in: `load`, `open` and `demo`, and the `Workbench` that they return."""

import logging
import os
import tempfile
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import pyarrow as pa

from misstep import loading
from misstep.analyses import search
from misstep.errors import LoadError, QueryError
from misstep.readers.containers import as_table
from misstep.settings import Settings
from misstep.sqltext import literal
from misstep.store import Selection, Store

if TYPE_CHECKING:
    import pandas as pd

PathLike: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = "PathLike | pd.DataFrame | pa.Table"

log = logging.getLogger("misstep")


class Workbench(Selection):
    """Runs of an agent, and the questions that can be asked of them."""

    #: What the load that made this workbench did; None if it only opened a store.
    loaded: loading.LoadSummary | None = None

    def diagnose(self, *, detectors: Sequence[Callable[..., Any]] = ()) -> Self:
        """Diagnose the whole store again, without reading the sources, under ``misstep.toml`` as it is now.

        Args:
            detectors: Your own, for this diagnosis. Those named in ``misstep.toml`` also apply to later loads.
        """
        self.settings = Settings.find(self.settings.path)
        loading.rediagnose(self.store, self.settings, detectors)
        return self

    find = search.find

    def delete(
        self,
        *,
        tenant: str | None = None,
        user: str | None = None,
        older_than_days: float | None = None,
        content_only: bool = False,
    ) -> int:
        """Delete runs for good, with their labels and grades. Loading their files again does not bring them back.

        The runs are those of this selection that meet every condition given. Returns how many there were.

        Args:
            tenant: As it was recorded, or its pseudonym.
            user: The same, for ``user_id``.
            older_than_days: Counted from a run's start. A run with no clock has no age.
            content_only: Keep the runs, and delete their messages, arguments and results.
        """
        chosen = self
        for column, value in (("tenant", tenant), ("user_id", user)):
            if value is not None:
                chosen = chosen.where(**{column: self._spellings(value)})
        if older_than_days is not None:
            chosen = chosen.where(f"started_at < {literal(datetime.now(UTC) - timedelta(days=older_than_days))}")
        if chosen.filter is None:
            raise QueryError("Say which runs to delete: by tenant, user or age, or through where().")
        runs = chosen.arrow("select trace_id from traces")
        loading.forget(self.store, runs, "content" if content_only else "run", self.settings)
        return len(runs)

    def _spellings(self, value: str) -> list[str]:
        """How ``value`` may have been stored. Under another key a deletion would silently miss its pseudonym."""
        self.store.manifest().check_key(self.redactor.fingerprint)
        return self.redactor.search_terms(str(value))


def load(
    source: "Source | Iterable[Source]",
    store: PathLike | None = None,
    *,
    settings: PathLike | None = None,
    cluster: Any = None,
    progress: bool = True,
) -> Workbench:
    """Read traces, redact and diagnose them, and return a workbench on the result.

    Loading into a store again adds only what is new. A load commits whole or not at all.

    Args:
        source: A file, folder, glob, DataFrame or Arrow table, or a list of them. The format is recognised from
            the content. A store is simply opened.
        store: The folder to keep the result in. Without one it is temporary.
        settings: A ``misstep.toml``; by default the nearest at or above the working folder.
        cluster: A Dask client or scheduler address whose workers share this file system.
        progress: Show a progress bar in a notebook or terminal.

    Raises:
        MisstepError: Nothing usable was found, or the store cannot be written.
    """
    if isinstance(source, str | os.PathLike) and Store(source).exists:
        if store is not None and Store(store).path != Store(source).path:
            raise LoadError(f"{source} is a store, not trace files. Open it, or copy it with export().")
        return open(source, settings=settings)
    single = isinstance(source, str | os.PathLike) or hasattr(source, "columns") or not isinstance(source, Iterable)
    sources = [one if isinstance(one, str | os.PathLike) else as_table(one) for one in ([source] if single else source)]
    target, found = Store.temporary() if store is None else Store(store), Settings.find(settings)
    summary = loading.load(target, sources, found, cluster=cluster, progress=progress)
    if summary.problems:
        log.warning("\n".join(summary.problems))
    bench = Workbench(target, found)
    bench.loaded = summary
    return bench


def open(store: PathLike, *, settings: PathLike | None = None) -> Workbench:
    """Open a store that `load` made. Any number of notebooks can, even while it is being loaded into."""
    return Workbench(Store(store), Settings.find(settings))


def demo(runs: int = 5000, *, seed: int = 0, store: PathLike | None = None) -> Workbench:
    """A simulated week of a support agent, with a midweek release that hurts one slice of its traffic."""
    from misstep import simulation

    with tempfile.TemporaryDirectory(prefix="simulated-week-") as folder:
        simulation.write_week(folder, runs=runs, seed=seed)
        return load(folder, store)

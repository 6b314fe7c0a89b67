"""The ``by`` argument that most analyses take."""

import functools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from misstep.errors import QueryError
from misstep.stats.proportions import Codes, Estimate, Floats
from misstep.store import Selection

if TYPE_CHECKING:
    import pandas as pd

By = str | Sequence[str] | None

#: SQL on ``traces`` for a number that the repeats of a task share. A run with no task is alone.
TASK = "if(task_id is null, hash(trace_id), hash(suite, task_id))"


def names_in(by: By) -> list[str]:
    names = [] if by is None else list(by) if isinstance(by, Iterable) and not isinstance(by, str) else [by]
    if wrong := [name for name in names if not isinstance(name, str)]:
        raise QueryError(
            f'Runs are grouped by the names of columns or attributes, as in by="version", not by {wrong[0]!r}.'
            " Give any other option with its keyword."
        )
    return list(dict.fromkeys(names))


class Groups(NamedTuple):
    """Rows of a query, numbered by the group that each is in."""

    rows: "pd.DataFrame"
    group: Codes
    keys: "pd.DataFrame"  # one row a group, in order, with the missing value last

    def total(self, values: "pd.Series") -> Codes:
        """The sum of a column of counts or flags in each group."""
        return np.bincount(self.group, values.to_numpy(float), len(self.keys)).astype(int)

    def rate(self, name: str, estimate: Estimate) -> dict[str, Floats]:
        """The columns ``name_rate``, ``name_low`` and ``name_high``."""
        return {f"{name}_{end}": getattr(estimate, end)[: len(self.keys)] for end in ("rate", "low", "high")}

    def table(self, **columns: object) -> "pd.DataFrame":
        """The keys and then ``columns``. A key that is named like one of them steps aside, as ``by_rate``."""
        return self.keys.rename(columns={name: f"by_{name}" for name in columns}).assign(**columns)


class Keys:
    """The things to group by. In SQL they are ``key_0``, ``key_1``, ..., so that no name clashes with a column.

    Args:
        bench: Knows the columns and attributes of a run.
        by: Their names.
        own: Names that the query supplies itself, such as a span's ``tool``, with the SQL for each.
    """

    def __init__(self, bench: Selection, by: By, **own: str) -> None:
        self.bench = bench
        self.names = names_in(by)
        self.aliases = [f"key_{place}" for place in range(len(self.names))]
        named = list(zip(self.names, self.aliases, strict=True))
        #: Select-list items on ``traces``, each followed by a comma.
        self.of_run = "".join(f"{bench.store.expression(n)} as {alias}, " for n, alias in named if n not in own)
        #: All keys, for a query on something that selected `of_run`.
        self.all = "".join(f"{own.get(name, alias)} as {alias}, " for name, alias in named)

    @functools.cached_property
    def is_weighted(self) -> bool:
        return bool(self.bench.rows("select min(weight) < max(weight) from traces")[0][0])

    def fetch(self, query: str) -> Groups:
        """Run a query that selects the keys. With no keys there is one group, even if there are no rows."""
        return self.split(self.bench.arrow(query).to_pandas())

    def ordered(self, query: str) -> "pd.DataFrame":
        """The result of a query that selects the keys and has one row a group, in the order and form of `Groups`."""
        groups = self.fetch(query)
        values = groups.rows.drop(columns=self.aliases).iloc[np.argsort(groups.group)].reset_index(drop=True)
        return groups.table(**values)

    def split(self, rows: "pd.DataFrame") -> Groups:
        import pandas as pd

        if not self.names:
            return Groups(rows, np.zeros(len(rows), np.intp), pd.DataFrame(index=range(1)))
        group = rows.groupby(self.aliases, dropna=False).ngroup().to_numpy(np.intp)
        member = np.zeros(group.max(initial=-1) + 1, np.intp)
        member[group] = np.arange(len(rows))
        keys = rows[self.aliases].iloc[member].set_axis(self.names, axis=1).reset_index(drop=True)
        return Groups(rows, group, keys)

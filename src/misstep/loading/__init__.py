"""From trace files to a committed store, in three stages.

1. ``staging``: per piece of a source file: parse, normalise, redact.
2. ``segments``: per group of whole runs: merge, count, detect. ``grouping`` decides the groups.
3. ``concluding``: once, across runs, on compact tables only.

The first two are independent units of work over files, which run on threads or on a cluster alike.
"""

from misstep.loading.exporting import export
from misstep.loading.pipeline import add_grades, forget, load, prune, rediagnose
from misstep.loading.summary import LoadSummary

__all__ = ["LoadSummary", "add_grades", "export", "forget", "load", "prune", "rediagnose"]

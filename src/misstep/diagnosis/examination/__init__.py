"""Stage 2: all that can be told from each run by itself, for a group of whole runs at once.

`frames` lays the spans out as Arrow tables, and the files in ``sql/`` derive further tables from those. A built-in
detector is one file in ``detectors/``, listed in `examining`. It selects rows for ``noticed``, whose columns are
explained in ``sql/workspace.sql``. Users' own detectors come in through `custom`.
"""

from misstep.diagnosis.examination.custom import Finding
from misstep.diagnosis.examination.examining import examine

__all__ = ["Finding", "examine"]

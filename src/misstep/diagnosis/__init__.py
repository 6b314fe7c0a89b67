"""From spans to outcomes, findings and one root cause for each failed run.

`examine` looks at each run by itself, in SQL. `conclude` compares runs across the store.
"""

from misstep.diagnosis.conclusion import conclude
from misstep.diagnosis.examination import examine

__all__ = ["conclude", "examine"]

"""From spans to outcomes, findings and one root cause for each failed run.

`examine` looks at each run by itself, in SQL. `conclude` compares runs across the store.
"""

from misstep.diagnosis.conclusion import conclude
from misstep.diagnosis.custom import Finding
from misstep.diagnosis.examination import examine
from misstep.diagnosis.runs import Run, Step

__all__ = ["Finding", "Run", "Step", "conclude", "examine"]

"""From spans to outcomes, findings and one root cause for each failed run.

Imports point down this list::

    conclusion    stage 3, over the whole store: suites, references, and the tables that are published
    causes        one failed run: the suspects, and which of them is the root cause
    comparison    one run beside its references: what differs, and whether it matters
    examination   stage 2, each run by itself: outcome, task and anomalies

The modules beside this one are what those share: `runs`, `values`, `vocabulary` and `taxonomy`.
"""

from misstep.diagnosis.conclusion import conclude
from misstep.diagnosis.examination import Finding, examine
from misstep.diagnosis.runs import Run, Step

__all__ = ["Finding", "Run", "Step", "conclude", "examine"]

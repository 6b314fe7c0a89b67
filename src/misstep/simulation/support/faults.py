"""What can go wrong at the support desk, how often, and in which tasks. ``script.py`` acts each one out."""

from collections.abc import Callable
from typing import NamedTuple

from misstep.simulation.support.tasks import APPROVAL_LIMIT, Task


def _of(*types: str) -> Callable[[Task], bool]:
    return lambda task: task.type in types


def _always(task: Task) -> bool:
    return True


def needs_approval(task: Task) -> bool:
    return task.type == "refund" and task.order["total"] > APPROVAL_LIMIT


_CHANGES_ORDER = _of("refund", "exchange", "address_change", "cancellation")
_READS_ORDER = _of("refund", "exchange", "address_change", "cancellation", "tracking", "complaint")


class Fault(NamedTuple):
    layer: str
    category: str
    weight: float  # against the other faults that fit the same task
    fits: Callable[[Task], bool]
    loud: bool = False  # shows as an error, so the run is seen to fail even with no grader


FAULTS = (
    Fault("input", "bad_value", 9, _READS_ORDER, loud=True),
    Fault("input", "ambiguous_request", 4, _always),
    Fault("input", "not_authorised", 4, _CHANGES_ORDER, loud=True),
    Fault("policy", "wrong_argument", 14, _of("refund", "exchange", "address_change")),
    Fault("policy", "invented_argument", 6, _READS_ORDER, loud=True),
    Fault("policy", "unknown_tool", 2, _CHANGES_ORDER, loud=True),
    Fault("policy", "wrong_tool", 5, _of("refund", "exchange")),
    Fault("policy", "skipped_step", 20, needs_approval),
    Fault("policy", "ignored_denial", 14, needs_approval),
    Fault("policy", "loop", 6, _READS_ORDER, loud=True),
    Fault("policy", "repeated_action", 4, _of("refund")),
    Fault("policy", "unsupported_claim", 6, _CHANGES_ORDER),
    Fault("policy", "invented_citation", 10, _of("question")),
    Fault("tool", "timeout", 6, _always, loud=True),
    Fault("tool", "rate_limit", 3, _always, loud=True),
    Fault("tool", "outage", 5, _always, loud=True),
    Fault("tool", "schema_change", 5, _of("refund")),
    Fault("tool", "truncated_result", 2, _READS_ORDER),
    Fault("tool", "unsafe_retry", 6, _of("refund")),
    Fault("tool", "idempotency_ignored", 5, _of("refund")),
    Fault("environment", "stale_data", 8, _of("refund", "question")),
    Fault("environment", "state_conflict", 9, _CHANGES_ORDER, loud=True),
    Fault("environment", "page_changed", 12, _of("tracking"), loud=True),
    Fault("environment", "missing_dependency", 12, _of("exchange"), loud=True),
    Fault("eval", "grader_crashed", 3, _always),
    Fault("eval", "wrong_verdict", 5, _CHANGES_ORDER),
    Fault("eval", "grader_changed", 4, _CHANGES_ORDER),
)
BY_CATEGORY = {fault.category: fault for fault in FAULTS}


def possible(task: Task) -> tuple[Fault, ...]:
    return tuple(fault for fault in FAULTS if fault.fits(task) and (fault.loud or task.tenant.graded))

"""Deals out the on-call agent's runs: which job, which fault, and the checker's verdict."""

from types import MappingProxyType
from typing import NamedTuple

from misstep.simulation.domain import Answer, Dice, Json, Options, Weighted
from misstep.simulation.operations.jobs import JOB_TYPES, Job
from misstep.simulation.operations.shift import FAULTS, Fault, Shift
from misstep.simulation.operations.tracer import Tracer

FAILURE_RATE = 0.14
CHECKER_FAULT_RATE = 0.012
REGRESSION_RATE = 0.4
#: The share of runs whose job never comes up again, so that no passing run shows how it is done.
ONE_OFF_SHARE = 0.1

_TEAMS = ("storefront", "storefront", "data-platform", "identity")
_MODELS = ("gpt-5-mini", "gpt-5-mini", "gemini-2.5-flash")
_ROOT_ERRORS = {"step_limit": "step budget of 8 exhausted", "crashed": "worker exited before the job finished"}


class _Task(NamedTuple):
    id: str
    type: str
    team: str
    job: Job
    faults: Weighted[Fault]


class Rota:
    """From v8 on, the agent often rolls the storefront team's services back without waiting for sign-off."""

    planted_slice = MappingProxyType({"tenant": "storefront", "jobType": "rollback"})

    def __init__(self, dice: Dice, options: Options) -> None:
        self.dice, self.options = dice, options
        self.tasks = [self._task() for _ in range(options.tasks)]

    def play(self, start_ms: int, released: bool) -> tuple[list[Json], Answer]:
        dice = self.dice
        task = self._task() if dice.chance(ONE_OFF_SHARE) else dice.pick(self.tasks)
        tracer = Tracer(dice, start_ms, dice.pick(_MODELS), self.options.repeat_conversation)
        shift = Shift(tracer, task.job, from_alert=dice.chance(0.25))
        answer = self._work(shift, self._fault(task, released))
        attributes = {
            "taskId": task.id,
            "jobType": task.type,
            "tenantId": task.team,
            "agentVersion": "v8" if released else "v7",
            "endReason": shift.end_reason,
        }
        fields = {"input": shift.request} if shift.from_alert else {}
        if shift.end_reason in _ROOT_ERRORS:
            fields["error"] = _ROOT_ERRORS[shift.end_reason]
        tracer.close(attributes, **fields)
        return tracer.records, answer

    def _task(self) -> _Task:
        type_ = self.dice.pick(list(JOB_TYPES))
        job = JOB_TYPES[type_](self.dice)
        faults = Weighted((fault, fault.weight) for fault in FAULTS if fault.fits(job))
        return _Task(f"OPS-{self.dice.randrange(10**9)}", type_, self.dice.pick(_TEAMS), job, faults)

    def _fault(self, task: _Task, released: bool) -> Fault | None:
        if self.dice.chance(FAILURE_RATE):
            return task.faults.draw(self.dice)
        hurt = self.options.regression and self.planted_slice == {"tenant": task.team, "jobType": task.type}
        if released and hurt and self.dice.chance(REGRESSION_RATE):
            return next(fault for fault in FAULTS if fault.play is Shift.skipped_step)
        return None

    def _work(self, shift: Shift, fault: Fault | None) -> Answer:
        dice, trace_id = self.dice, shift.tracer.trace_id
        if fault:
            cause = fault.play(shift)
            if shift.end_reason == "done":
                self._check(shift, score=0)
            return Answer(trace_id, "failure", fault.layer, fault.play.__name__, cause["spanId"])
        if shift.job.needs_sign_off and dice.chance(0.03):
            shift.wait_for_sign_off()
            return Answer(trace_id, "unknown")
        shift.succeed()
        if not dice.chance(CHECKER_FAULT_RATE):
            self._check(shift, score=1)
            return Answer(trace_id, "success")
        category = dice.pick(("grader_crashed", "wrong_verdict", "grader_changed"))
        span = self._check(shift, score=0, version="2026.12-rc1" if category == "grader_changed" else "2026.10")
        if crashed := category == "grader_crashed":
            span.update(status="failed", error="checker pod was OOMKilled (exit 137)")
        return Answer(trace_id, "failure", "eval", category, span["spanId"], disputed=not crashed)

    def _check(self, shift: Shift, *, score: int, version: str = "2026.10") -> Json:
        attributes = {"gen_ai.evaluation.score.value": score, "evaluatorVersion": version}
        return shift.tracer.span("postcheck", self.dice.around(2500), attributes, type="evaluator")

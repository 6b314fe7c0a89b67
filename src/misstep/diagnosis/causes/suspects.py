"""Candidates for a root cause, and the choice among them."""

from collections.abc import Iterable
from typing import NamedTuple

#: From this confidence up, an earlier suspect beats a likelier one: what came after it may be its consequence.
CONVINCING = 0.6
#: A suspect of this confidence may be the cause if other evidence bears it out.
PLAUSIBLE = 0.4
#: Below this confidence, `unknown` is the better answer.
WORTH_SAYING = 0.3


class Suspect(NamedTuple):
    position: int
    category: str
    evidence: str
    confidence: float
    #: For a detector's finding: where it showed, which may be later than the step to blame.
    shown_at: int = -1
    is_error: bool = False
    recovered: bool = False
    #: For a divergence: the passing run that it was compared with.
    reference: str | None = None

    @property
    def is_convincing(self) -> bool:
        return not self.recovered and self.confidence >= CONVINCING


def likeliest(suspects: Iterable[Suspect | None]) -> Suspect | None:
    standing = [
        suspect for suspect in suspects if suspect and not suspect.recovered and suspect.confidence >= WORTH_SAYING
    ]
    if convincing := [suspect for suspect in standing if suspect.is_convincing]:
        return min(convincing, key=lambda suspect: (suspect.position, -suspect.confidence))
    return max(standing, key=lambda suspect: (suspect.confidence, -suspect.position), default=None)

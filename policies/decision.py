"""What was decided for a request, and all that became known about it afterwards."""

from pydantic import BaseModel, ConfigDict

from policies.actions import Action
from policies.reward import Outcome


class Decision(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    id: str
    time: float
    profile: str
    action: Action
    probabilities: dict[str, float]
    """The chance that each action had of being chosen; those with none are left out."""
    policy: str
    version: str
    cluster: int | None = None
    features: dict[str, float] = {}
    pinned: bool = False
    external: bool = False
    """The caller carries the action out, and reports the outcome."""

    @property
    def probability(self) -> float:
        return self.probabilities[self.action.name]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    decision: Decision
    outcome: Outcome | None = None
    """Absent until a caller who runs their own RAG reports it."""
    quality: float | None = None
    """From 0 to 1, once feedback comes. For a refusal, whether refusing was right."""
    question: str | None = None
    answer: str | None = None

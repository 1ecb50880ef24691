"""Everything that a running gateway is made of."""

from dataclasses import dataclass

from services.answering import Answering
from services.feedback import Feedback
from services.journal import Journal
from services.metrics import Metrics
from services.pipeline import Pipeline
from services.rollout.rollout import Rollout
from services.routing import Router


@dataclass(frozen=True)
class Gateway:
    pipeline: Pipeline
    router: Router
    journal: Journal
    answering: Answering
    feedback: Feedback
    metrics: Metrics
    rollout: Rollout

"""The paper's metrics for every contender, and the gains between them, with paired intervals."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from policies.actions import Action
from policies.measures import REFUSED, Floats, Measure, worth
from policies.profiles import Profile
from policies.trained import usable
from services.evaluation.calibration import SLOW_SHARE, burdens
from services.evaluation.contest import (
    BEST_FIXED,
    BEST_PACKED,
    BEST_UNPACKED,
    CALIBRATED,
    Contender,
    Picks,
    best_fixed,
)
from services.evaluation.intervals import Estimate
from services.evaluation.table import Table


@dataclass(frozen=True)
class Gain:
    """One contender's means less another's, on the same questions."""

    reward: Estimate
    exact_match: Estimate
    mean_tokens: Estimate


@dataclass(frozen=True)
class Result:
    name: str
    kind: str
    reward: Estimate
    exact_match: Estimate
    """Right answers and right refusals, as the sweep's scorer judged them."""
    accuracy: Estimate
    wrong_rate: Estimate
    hallucination_rate: Estimate
    refusal_rate: Estimate
    needless_refusals: Estimate | None
    """The share of the answerable questions that it refused."""
    failure_rate: Estimate
    hit_rate: Estimate | None
    mean_tokens: Estimate
    mean_cost: Estimate
    p95_ms: float
    gain: Gain
    """Over the best fixed action."""
    mix: dict[str, float]
    broken_limits: dict[str, float]
    """The limits that it went over, with the values that it reached."""
    clearly_over: list[str]
    """Those that it went over by more than chance explains."""


@dataclass(frozen=True)
class Evaluation:
    """Of one profile."""

    profile: Profile
    best_fixed: Action
    """Picked on all the questions, to be used from now on. Results pick it anew for each fold."""
    results: dict[Contender, Result]
    gains: dict[str, Gain]
    """What packing, calibrating and each policy's routing add."""

    @property
    def policies(self) -> list[Result]:
        return [result for result in self.results.values() if result.kind == "policy"]


def evaluate(table: Table, profile: Profile, picks: Picks) -> Evaluation:
    played = {contender: _Played(table, profile, taken) for contender, taken in picks.items()}
    steps = {
        "packing": (BEST_PACKED, BEST_UNPACKED),
        "calibration": (CALIBRATED, BEST_FIXED),
        **{f"routing by {c.name}": (c, CALIBRATED) for c in picks if c.kind == "policy"},
    }
    return Evaluation(
        profile=profile,
        best_fixed=best_fixed(table, profile, usable(profile, table.actions)),
        results={c: run.result(c, played[BEST_FIXED]) for c, run in played.items()},
        gains={name: played[a].over(played[b]) for name, (a, b) in steps.items() if a in played},
    )


def outcomes_of(table: Table, taken: Sequence[Action]) -> Floats:
    """The measures of the action taken on each row."""
    position = {action: n for n, action in enumerate(dict.fromkeys(taken))}
    return table.outcomes(list(position))[np.arange(len(table)), [position[a] for a in taken]]


class _Played:
    def __init__(self, table: Table, profile: Profile, taken: Sequence[Action]) -> None:
        self._table, self._limits, self._taken = table, profile.limits.declared, taken
        self._measures = outcomes_of(table, taken)
        self._rewards = self._measures @ worth(profile.weights)

    def over(self, other: "_Played") -> Gain:
        mean, change = self._table.bootstrap.mean, self._measures - other._measures
        return Gain(
            reward=mean(self._rewards - other._rewards),
            exact_match=mean(change[:, Measure.RIGHT] + change[:, Measure.RIGHTLY_REFUSED]),
            mean_tokens=mean(change[:, Measure.TOKENS]),
        )

    def result(self, contender: Contender, reference: "_Played") -> Result:
        bootstrap, answerable = self._table.bootstrap, self._table.answerable
        hits = {action: self._table.hits(action) for action in set(self._taken)}
        hit = np.array([hits[action][row] for row, action in enumerate(self._taken)])
        invented = self._measures[:, Measure.WRONG] * ~answerable
        counts = Counter(action.name for action in self._taken)
        p95_ms = float(np.quantile(self._measures[:, Measure.LATENCY_MS], 1 - SLOW_SHARE))
        broken, clearly_over = self._standing(p95_ms)
        return Result(
            name=contender.name,
            kind=contender.kind,
            reward=bootstrap.mean(self._rewards),
            exact_match=self._mean(Measure.RIGHT, Measure.RIGHTLY_REFUSED),
            accuracy=self._mean(Measure.RIGHT),
            wrong_rate=self._mean(Measure.WRONG),
            hallucination_rate=bootstrap.mean(invented).within(0, 1),
            refusal_rate=self._mean(*REFUSED),
            needless_refusals=self._of_answerable(self._measures[:, Measure.WRONGLY_REFUSED]),
            failure_rate=self._mean(Measure.FAILED),
            hit_rate=self._of_answerable(hit),
            mean_tokens=self._mean(Measure.TOKENS, most=np.inf),
            mean_cost=self._mean(Measure.COST, most=np.inf),
            p95_ms=p95_ms,
            gain=self.over(reference),
            mix={name: count / len(self._taken) for name, count in counts.most_common()},
            broken_limits=broken,
            clearly_over=clearly_over,
        )

    def _mean(self, *measures: Measure, most: float = 1) -> Estimate:
        return self._table.bootstrap.mean(self._measures[:, measures].sum(axis=1)).within(0, most)

    def _of_answerable(self, values: Floats) -> Estimate | None:
        answerable = self._table.answerable
        share = self._table.bootstrap.ratio(values * answerable, answerable)
        return share and share.within(0, 1)

    def _standing(self, p95_ms: float) -> tuple[dict[str, float], list[str]]:
        broken, clearly = {}, []
        loads = burdens(self._measures, self._limits).T
        for (limit, value), load in zip(self._limits.items(), loads, strict=True):
            bound = SLOW_SHARE if limit == "p95_ms" else value
            if (excess := self._table.bootstrap.mean(load - bound)).mean > 1e-12:
                broken[limit] = p95_ms if limit == "p95_ms" else float(load.mean())
                clearly += [limit] * excess.positive
        return broken, clearly

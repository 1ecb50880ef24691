"""What a profile has learnt, as sums. Replicas merge them by addition.

A record contributes `entries(record)`. When a record changes, the store adds the difference
between its new and old entries, so feedback counts once however often it is sent or revised.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping

from policies.decision import Decision, Record
from policies.reward import Weights, merit, token_penalty

Sums = Mapping[str, float]
"""Keyed `scope|arm|measure`."""

ROUTED = "routed"
PINNED = "pinned"
LATENCY_BOUNDS_MS = tuple(round(2 ** (step / 4), 2) for step in range(81))


def cluster_scope(version: str, cluster: int) -> str:
    """Cluster numbers mean something only within the tuning that made them."""
    return f"cluster:{version}:{cluster}"


def scopes(decision: Decision) -> list[str]:
    if decision.pinned:
        return [PINNED]
    if decision.cluster is None:
        return [ROUTED]
    return [ROUTED, cluster_scope(decision.version, decision.cluster)]


def measures(record: Record) -> dict[str, float]:
    found = {"requests": 1.0, "feedback": float(record.quality is not None)}
    if (outcome := record.outcome) is None:
        return found
    kind = "failed" if outcome.failed else "refused" if outcome.refused else "answered"
    found |= {
        kind: 1.0,
        "tokens": outcome.tokens,
        "cost": outcome.cost,
        "latency_ms": outcome.latency_ms,
        f"latency_{bisect_left(LATENCY_BOUNDS_MS[:-1], outcome.latency_ms)}": 1.0,
    }
    if record.quality is not None and not outcome.failed:
        found |= {f"{kind}_judged": 1.0, f"{kind}_quality": record.quality}
    return found


def entries(record: Record) -> dict[str, float]:
    arm, found = record.decision.action.arm, measures(record)
    return {
        f"{scope}|{arm}|{measure}": value
        for scope in scopes(record.decision)
        for measure, value in found.items()
        if value
    }


def difference(new: Sums, old: Sums) -> dict[str, float]:
    changes = {key: new.get(key, 0.0) - old.get(key, 0.0) for key in {*new, *old}}
    return {key: change for key, change in changes.items() if change}


class Tally(dict[str, float]):
    """The sums of one arm, or of several together, and the means that follow from them.

    Answers and refusals are averaged apart and then weighted by how often each happens,
    so the means stay right when users rate one kind more readily than the other.
    """

    def __missing__(self, measure: str) -> float:
        return 0.0

    @classmethod
    def total(cls, tallies: Iterable["Tally"]) -> "Tally":
        total = cls()
        for tally in tallies:
            for measure, value in tally.items():
                total[measure] += value
        return total

    @property
    def outcomes(self) -> float:
        return self["answered"] + self["refused"] + self["failed"]

    @property
    def judged(self) -> float:
        return self["answered_judged"] + self["refused_judged"]

    def mean(self, measure: str) -> float | None:
        return self[measure] / self.outcomes if self.outcomes else None

    def quality(self, kind: str) -> float | None:
        """The mean quality of what was `answered` or `refused`."""
        judged = self[f"{kind}_judged"]
        return self[f"{kind}_quality"] / judged if judged else None

    @property
    def accuracy(self) -> float | None:
        quality = self.quality("answered") if self["answered"] else 0.0
        if quality is None or not self.outcomes:
            return None
        return quality * self["answered"] / self.outcomes

    @property
    def wrong_rate(self) -> float | None:
        accuracy = self.accuracy
        return None if accuracy is None else self["answered"] / self.outcomes - accuracy

    @property
    def p95_ms(self) -> float | None:
        """Interpolated within a bucket, each of which is 19% wider than the last."""
        wanted, lower = 0.95 * self.outcomes, 0.0
        for bucket, upper in enumerate(LATENCY_BOUNDS_MS):
            count = self[f"latency_{bucket}"]
            if count and count >= wanted:
                return lower + (upper - lower) * wanted / count
            wanted, lower = wanted - count, upper
        return None

    def mean_reward(self, weights: Weights) -> float | None:
        """Unknown until there is feedback, unless every request failed."""
        if not self.judged and not 0 < self["failed"] == self.outcomes:
            return None
        total = self["failed"] * weights.worst - token_penalty(weights, self["tokens"])
        for kind in ("answered", "refused"):
            quality = self.quality(kind)
            unsure = 0.5 if quality is None else quality
            total += self[kind] * merit(weights, unsure, refused=kind == "refused")
        return total / self.outcomes


class Ledger:
    """One profile's sums, by scope and arm."""

    def __init__(self, sums: Sums | None = None) -> None:
        self._scopes: defaultdict[str, defaultdict[str, Tally]] = defaultdict(
            lambda: defaultdict(Tally)
        )
        self.add(sums or {})

    def add(self, sums: Sums) -> None:
        for key, value in sums.items():
            scope, arm, measure = key.split("|")
            self._scopes[scope][arm][measure] += value

    def tally(self, scope: str, arm: str) -> Tally:
        return self.arms(scope).get(arm) or Tally()

    def arms(self, scope: str) -> Mapping[str, Tally]:
        return self._scopes.get(scope, {})

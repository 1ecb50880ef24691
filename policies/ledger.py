"""What a profile has learnt, as sums. Replicas merge them by addition.

A record contributes `entries(record)`. When a record changes, the store adds the difference
between its new and old entries, so feedback counts once however often it is sent or revised.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise

from policies.decision import Decision, Record
from policies.filing import filed, kind_of
from policies.reward import Weights, merit, token_penalty

Sums = Mapping[str, float]
"""Keyed `scope|arm|measure`."""

ROUTED = "routed"
PINNED = "pinned"
FALLBACK = "fallback:"
"""With a model's name, the arm that is credited when that model stood in."""
LATENCY_BOUNDS_MS = tuple(round(2 ** (step / 4), 2) for step in range(81))
_BUCKETS = [
    (f"latency_{bucket}", *bounds)
    for bucket, bounds in enumerate(pairwise((0, *LATENCY_BOUNDS_MS)))
]


def cluster_scope(version: str, cluster: int) -> str:
    """Cluster numbers mean something only within the tuning that made them."""
    return f"cluster:{version}:{cluster}"


def trial_scope(trial: str, canary: bool) -> str:
    return f"{'canary' if canary else 'control'}:{trial}"


def scopes(decision: Decision) -> list[str]:
    if decision.pinned:
        return [PINNED]
    found = [ROUTED]
    if decision.cluster is not None:
        found.append(cluster_scope(decision.version, decision.cluster))
    if decision.trial is not None:
        found.append(trial_scope(decision.trial, decision.canary))
    return found


def measures(record: Record) -> dict[str, float]:
    found = {"requests": 1.0, "feedback": float(record.quality is not None)}
    if (outcome := record.outcome) is None:
        return found
    kind, stamp = kind_of(outcome), record.decision.stamp
    bucket = bisect_left(LATENCY_BOUNDS_MS, outcome.latency_ms, hi=len(LATENCY_BOUNDS_MS) - 1)
    found |= {
        kind: 1.0,
        "tokens": outcome.tokens,
        "tokens_squared": outcome.tokens**2,
        "cost": outcome.cost,
        "cost_squared": outcome.cost**2,
        "latency_ms": outcome.latency_ms,
        f"latency_{bucket}": 1.0,
    }
    if stamp and stamp.slow_ms:
        side = "over" if outcome.latency_ms > stamp.slow_ms else "within"
        found[f"{side}_{stamp.slow_ms:g}"] = 1.0
    if record.quality is not None and not outcome.failed:
        found |= {
            f"{kind}_judged": 1.0,
            f"{kind}_quality": record.quality,
            f"{kind}_quality_squared": record.quality**2,
        }
    return found


def entries(record: Record) -> dict[str, float]:
    decision, found = record.decision, measures(record)
    shares = {decision.action.arm: found}
    if record.fallback and record.outcome:
        stand_in = f"{FALLBACK}{record.outcome.model}".replace("|", "/")
        shares = {decision.action.arm: {"requests": 1.0}, stand_in: found | {"requests": 0.0}}
    return {
        f"{scope}|{arm}|{measure}": float(value)
        for scope, arm, values in (
            *((scope, *share) for scope in scopes(decision) for share in shares.items()),
            *(filed(record, decision.stamp, found) if decision.stamp else ()),
        )
        for measure, value in values.items()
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
        wanted = 0.95 * self.outcomes
        for lower, upper, count in self._latencies():
            if count >= wanted:
                return lower + (upper - lower) * wanted / count
            wanted -= count
        return None

    def slower_than(self, ms: float) -> float | None:
        """The share of outcomes. It is counted at the profile's limit, and else interpolated."""
        if not self.outcomes:
            return None
        over, within = self[f"over_{ms:g}"], self[f"within_{ms:g}"]
        if over + within > self.outcomes / 2:
            return over / (over + within)
        slower = sum(
            count * min((upper - ms) / (upper - lower), 1)
            for lower, upper, count in self._latencies()
            if upper > ms
        )
        return slower / self.outcomes

    def _latencies(self) -> Iterator[tuple[float, float, float]]:
        return ((lower, upper, self[name]) for name, lower, upper in _BUCKETS if self.get(name))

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
        self.unseen = 0.0
        """How many requests other workers had added between the last snapshot and this one."""

    def add(self, sums: Sums) -> None:
        for key, value in sums.items():
            scope, arm, measure = key.split("|")
            self._scopes[scope][arm][measure] += value

    def tally(self, scope: str, arm: str) -> Tally:
        return self.arms(scope).get(arm) or Tally()

    def arms(self, scope: str) -> Mapping[str, Tally]:
        return self._scopes.get(scope, {})

    def count(self, measure: str) -> float:
        """Over all routed requests."""
        return sum(tally[measure] for tally in self.arms(ROUTED).values())

    def numbered(self, family: str) -> dict[int, str]:
        """The scopes named `family:NUMBER`."""
        prefix = f"{family}:"
        return {int(s.removeprefix(prefix)): s for s in self._scopes if s.startswith(prefix)}

    @property
    def scopes(self) -> list[str]:
        return list(self._scopes)

    def drop(self, scope: str, arm: str) -> list[str]:
        """Gives the keys that went."""
        tally = self._scopes[scope].pop(arm, Tally())
        if not self._scopes[scope]:
            del self._scopes[scope]
        return [f"{scope}|{arm}|{measure}" for measure in tally]

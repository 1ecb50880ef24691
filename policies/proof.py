"""What the traffic gained over the baseline, with intervals that hold under continuous watching.

The baseline is estimated from every request that it served, weighted by the inverse of the
chance of that. The holdout keeps that chance from vanishing.
"""

from collections.abc import Mapping

from pydantic import BaseModel

from bandits.sequences import radius
from policies.filing import PROOF
from policies.ledger import Ledger, Tally
from policies.profiles import Profile

ENOUGH = 30
"""Requests, or verdicts, that the baseline must have had."""


class Estimate(BaseModel):
    mean: float
    low: float
    high: float


class Gain(BaseModel):
    """Means a request, since the baseline became what it is. Null until there is enough data."""

    baseline_tokens: float | None = None
    baseline_quality: float | None = None
    tokens_saved: Estimate | None = None
    quality_change: Estimate | None = None


def gain(profile: Profile, ledger: Ledger) -> Gain:
    tally, found = ledger.tally(PROOF, profile.by_name[profile.baseline].arm), Gain()
    if tally["tokens:served"] >= ENOUGH:
        found.baseline_tokens, change, reach = _compare(tally, {"tokens": 1.0})
        found.tokens_saved = Estimate(mean=-change, low=-change - reach, high=-change + reach)
    if tally["answered:served"] + tally["refused:served"] >= ENOUGH:
        # Users rate answers and refusals at different rates, so each stands for its own kind.
        kinds = [kind for kind in ("answered", "refused", "failed") if tally[f"{kind}:count"]]
        weights = {kind: tally[kind] / tally[f"{kind}:count"] for kind in kinds}
        found.baseline_quality, change, reach = _compare(tally, weights)
        low, high = max(change - reach, -1), min(change + reach, 1)
        found.quality_change = Estimate(mean=change, low=low, high=high)
    return found


def _compare(tally: Tally, weights: Mapping[str, float]) -> tuple[float, float, float]:
    """The baseline's mean, the traffic's mean less that, and the interval's half width."""

    def total(measure: str, power: int = 1) -> float:
        return sum(w**power * tally[f"{series}:{measure}"] for series, w in weights.items())

    mean, baseline = total("sum") / total("count"), total("baseline_sum") / total("baseline_count")
    samples, contrast = total("count", 0), total("contrast", 2)
    squares = total("contrast_squares", 2) - 2 * baseline * total("contrast_sum", 2)
    squares += baseline**2 * contrast
    # The holdout is small, and a lucky run in it must not pass for certainty.
    if "tokens" not in weights:
        squares = max(squares, mean * (1 - mean) * contrast)
    squares += (max(baseline, 1) * contrast / total("count")) ** 2
    scale = samples / min(total("count"), total("baseline_count"))
    return baseline, mean - baseline, radius(squares * scale**2, samples)

"""One rule for reading evidence, whether it comes from the log or from a canary."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from bandits.off_policy import Interval

Verdict = Literal["better", "worse", "breaks_limit", "unclear", "not_enough_data"]

TOLERANCE = 1.05
"""A policy that spends all of a limit hovers around it, and that is no breach."""


class Finding(NamedTuple):
    verdict: Verdict
    reason: str


def weigh(
    gain: Interval | None,
    limits: Mapping[str, float],
    candidate: Mapping[str, Interval],
    incumbent: Mapping[str, Interval],
) -> Finding:
    """The two policies' values go by the name of the limit, and are absent where unknown."""
    doubts, mended, excused = [], [], False
    for name, limit in limits.items():
        ours, theirs, allowed = candidate.get(name), incumbent.get(name), limit * TOLERANCE
        if ours is None:
            doubts.append(f"its {name} is not known yet")
        # Where the policy in force breaks a limit too, doing no worse than it has to do.
        elif ours.mean > max(allowed, theirs.mean if theirs else 0):
            if ours.low > (theirs.high if theirs and theirs.mean > allowed else allowed):
                return Finding(
                    "breaks_limit", f"It breaks the {name} limit of {limit:g}, at {ours:.4g}."
                )
            doubts.append(f"its {name} of {ours:.4g} may break the limit of {limit:g}")
        elif theirs and ours.mean <= allowed < theirs.mean:
            excused = True
            if theirs.low > max(allowed, ours.high):
                mended.append(name)

    if gain is None:
        return Finding("not_enough_data", "There is too little feedback to compare rewards.")
    change = f"reward changes by {gain:+.3f} a request"
    if gain.high < 0 and not excused:
        return Finding("worse", f"It is worse: {change}.")
    if doubts:
        return Finding("unclear", f"It is too early to tell: {change}, and {doubts[0]}.")
    if gain.low > 0:
        return Finding("better", f"It is better: {change}.")
    if mended:
        kept = f"It keeps the {mended[0]} limit, which the policy in force breaks"
        return Finding("better", f"{kept}; {change}.")
    return Finding("unclear", f"It is too close to call: {change}.")

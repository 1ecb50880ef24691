"""Intervals that hold however often they are looked at."""

import math

TIGHTEST_NEAR = 1000
"""The count of samples around which the interval is narrowest for its promise."""


def radius(variance_sum: float, count: float, alpha: float = 0.05) -> float:
    """Half the width of an interval for the mean of `count` samples, given their variances' sum.

    This is Robbins' normal mixture with the variance estimated, so the chance that the mean ever
    leaves the interval is about `alpha` once there are a few dozen samples.
    """
    if count <= 0:
        return math.inf
    prior = TIGHTEST_NEAR / 10
    spread = (count + prior) * math.log((count + prior) / (prior * alpha**2))
    return math.sqrt(max(variance_sum, 0) / count * spread) / count

"""The best random mix of options whose mean burdens stay within bounds."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linprog

Floats = NDArray[np.float64]


class Mix(NamedTuple):
    shares: Floats
    """At most one more of them is above zero than there are bounds."""
    prices: Floats
    """For each bound, the reward that one more unit of it would earn."""


def best_mix(rewards: Floats, burdens: Floats, bounds: Floats) -> Mix | None:
    """`burdens` has a row for each option and a column for each bound. None if no mix fits."""
    if not len(bounds):
        return Mix(np.eye(1, len(rewards), int(rewards.argmax()))[0], bounds)
    # Money and tokens lie a million apart, and the solver's tolerance is absolute.
    scale = np.abs(burdens).max(axis=0).clip(min=1e-12)
    found = linprog(-rewards, (burdens / scale).T, bounds / scale, np.ones((1, len(rewards))), [1])
    if not found.success:
        return None
    shares = np.where(found.x > 1e-9, found.x, 0)
    return Mix(shares / shares.sum(), np.abs(found.ineqlin.marginals) / scale)

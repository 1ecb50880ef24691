import numpy as np
import pytest
from scipy.optimize import linprog

from bandits.priorities import compromise


def problem(seed):
    rng = np.random.default_rng(seed)
    count, options = rng.integers(1, 6), rng.integers(1, 12)
    burdens = rng.random((count, options))
    if seed % 2:  # ties and zeros make the simplex degenerate
        burdens = (burdens * 3).round() / 3
    return rng.normal(size=options), burdens, rng.random(count) * 0.8


def step_by_step(gains, burdens, bounds):
    """One call of scipy's solver for each priority."""
    whole, reached = {"A_eq": np.ones((1, len(gains))), "b_eq": [1]}, bounds.copy()
    for n in range(len(bounds)):
        least = linprog(burdens[n], burdens[:n], reached[:n] + 1e-10, **whole).fun
        reached[n] = max(least, bounds[n])
    return reached, linprog(-gains, burdens, reached + 1e-10, **whole)


@pytest.mark.parametrize("seed", range(60))
def test_it_agrees_with_scipy_whatever_the_units(seed):
    gains, burdens, bounds = problem(seed)
    units = 10.0 ** np.random.default_rng(seed).integers(-7, 4, len(bounds))
    reached, best = step_by_step(gains, burdens, bounds)

    found = compromise(gains, burdens * units[:, None], bounds * units)

    assert found.shares.min() >= 0
    assert found.shares.sum() == pytest.approx(1)
    assert found.excess / units == pytest.approx(reached - bounds, abs=1e-6)
    assert (burdens @ found.shares <= reached + 1e-6).all()
    assert found.shares @ gains == pytest.approx(-best.fun, abs=1e-5)
    if seed % 2 == 0 and not found.excess.any():
        assert found.prices * units == pytest.approx(-best.ineqlin.marginals, abs=1e-6)

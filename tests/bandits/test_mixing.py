import numpy as np
import pytest

from bandits.mixing import best_mix


@pytest.mark.parametrize("unit", [1, 1e-9])
def test_a_mix_worked_by_hand(unit):
    rewards, burdens = np.array([0, 0.6, 1]), np.array([[0], [100], [500]]) * unit
    shares, prices = best_mix(rewards, burdens, np.array([200 * unit]))
    assert shares == pytest.approx([0, 0.75, 0.25])
    assert prices * unit == pytest.approx([0.001])
    assert best_mix(rewards[1:], burdens[1:], np.array([99 * unit])) is None


@pytest.mark.parametrize("seed", range(5))
def test_no_random_mix_within_the_bounds_earns_more(seed):
    rng = np.random.default_rng(seed)
    rewards, burdens = rng.random(5), rng.random((5, 2))
    bounds = burdens.mean(axis=0)
    shares = best_mix(rewards, burdens, bounds).shares
    others = rng.dirichlet(np.full(5, 0.3), 5000)
    assert (shares @ burdens <= bounds + 1e-9).all()
    assert shares @ rewards >= (others[(others @ burdens <= bounds).all(axis=1)] @ rewards).max()

import math

import numpy as np
import pytest

from bandits.ucb import expected_counts, exploring, proven_best, upper_bounds


def test_bounds_match_the_formula_worked_by_hand():
    bounds = upper_bounds(np.array([0.5, 0.2, 0.0]), np.array([8.0, 2.0, 0.0]))

    root = math.sqrt(2 * math.log(10))
    assert bounds == pytest.approx([0.5 + root / 8**0.5, 0.2 + root / 2**0.5, math.inf])


def test_with_every_verdict_in_the_counts_are_the_plain_ones():
    pulls = np.array([7.0, 3.0])

    assert expected_counts(pulls, pulls) == pytest.approx(pulls)


@pytest.mark.parametrize("seed", range(20))
def test_exploring_keeps_to_its_share_and_leaves_no_arm_out(seed):
    rng = np.random.default_rng(seed)
    arms, share = rng.integers(2, 9), rng.random()

    chances = exploring(rng.integers(3, size=arms).astype(float), 0, share, floor=0.1)

    assert chances.sum() == pytest.approx(1)
    assert chances[0] >= 1 - share
    assert chances.min() >= 0.1 * share / arms - 1e-12


def ever_switches(rng, chances, rounds=1000):
    means = (rng.random((rounds, len(chances))) < chances).cumsum(0) / np.arange(1, rounds + 1)[
        :, None
    ]
    looks = range(4, rounds, 20)
    return any(proven_best(means[n], np.full(len(chances), n + 1.0), 0, 0.5) for n in looks)


def test_equal_arms_seldom_displace_the_baseline_however_often_one_looks():
    rng = np.random.default_rng(0)

    assert np.mean([ever_switches(rng, [0.5] * 5) for _ in range(100)]) <= 0.15
    assert all(ever_switches(rng, [0.5, 0.5, 0.65]) for _ in range(10))

import math

import numpy as np

from bandits.sequences import radius


def test_the_interval_holds_under_continuous_watching_where_a_fixed_one_does_not():
    samples = np.random.default_rng(0).random((400, 3000)) < 0.3
    counts = np.arange(1, 3001)[29:]
    means = samples.cumsum(axis=1)[:, 29:] / counts
    deviations = np.sqrt(means * (1 - means))

    def ever_missed(widths):
        return (np.abs(means - 0.3) > deviations * widths).any(axis=1).mean()

    assert ever_missed([radius(n, n) for n in counts.tolist()]) <= 0.05
    assert ever_missed(1.96 / np.sqrt(counts)) > 0.3


def test_it_narrows_with_data_and_is_boundless_without():
    assert radius(0, 0) == math.inf
    assert radius(1e6, 1e6) < radius(1000, 1000) < 1.6 * 1.96 / math.sqrt(1000)

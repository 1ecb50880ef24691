import numpy as np
import pytest
from estimators.bandits import gaussian, ips, snips
from scipy.stats import binomtest
from sklearn.linear_model import Ridge

from bandits.off_policy import (
    FOLDS,
    RIDGE_PENALTY,
    Reweighting,
    amount_interval,
    cross_predict,
    fill_missing,
    interval,
    rate_interval,
)


def draw(rng, probabilities):
    return (probabilities.cumsum(axis=1) < rng.random((len(probabilities), 1))).sum(axis=1)


def view_of(target, logged, taken, stretches=None):
    rows = len(taken)
    stretches = np.zeros(rows, dtype=int) if stretches is None else stretches
    return Reweighting(target, logged, taken, stretches, np.ones(rows, dtype=bool))


def random_log(seed, rows=300, actions=4):
    rng = np.random.default_rng(seed)
    target, logged = rng.dirichlet(np.ones(actions), (2, rows))
    return view_of(target, logged, draw(rng, logged)), rng.normal(size=rows), rng


def fed(reference, view, values):
    for row, action in enumerate(view.taken):
        reference.add_example(view.logged[row, action], values[row], view.target[row, action])
    return reference


@pytest.mark.parametrize("seed", range(5))
def test_the_estimators_agree_with_vw_estimators(seed):
    view, values, rng = random_log(seed)
    terms = view.inverse_propensity(values)
    assert terms.mean() == pytest.approx(fed(ips.Estimator(), view, values).get(), abs=1e-12)
    normalised = fed(snips.Estimator(), view, values).get()
    assert view.self_normalised(values).mean() == pytest.approx(normalised, abs=1e-12)
    plain = interval(terms, span=0, effective=1)
    assert [plain.low, plain.high] == pytest.approx(fed(gaussian.Interval(), view, values).get())

    # It has no doubly robust estimator, which is the model's own plus IPS on the residuals.
    predicted = rng.normal(size=view.target.shape)
    residuals = values - predicted[np.arange(len(values)), view.taken]
    robust = (view.target * predicted).sum(axis=1).mean() + fed(
        ips.Estimator(), view, residuals
    ).get()
    assert view.doubly_robust(values, predicted).mean() == pytest.approx(robust, abs=1e-12)


def test_a_policy_s_own_log_gives_plain_statistics():
    view, values, _ = random_log(0)
    own = view_of(view.logged, view.logged, view.taken)
    assert own.effective == pytest.approx(len(values))
    assert own.self_normalised(values) == pytest.approx(values)
    p95 = own.quantile(values, 0.95)
    assert p95.low < p95.mean < p95.high
    assert p95.mean == pytest.approx(np.quantile(values, 0.95), abs=0.1)


def test_a_stretch_that_could_not_show_the_target_is_left_out():
    logged = np.repeat([[1.0, 0.0], [0.5, 0.5]], 4, axis=0)
    taken, stretches = np.array([0, 0, 0, 0, 0, 1, 0, 1]), np.repeat([0, 1], 4)
    view = view_of(np.tile([0.0, 1.0], (8, 1)), logged, taken, stretches)
    values = np.array([9.0, 9, 9, 9, 9, 2, 9, 4])
    assert view.inverse_propensity(values).mean() == pytest.approx(3)
    assert (view.uncovered, view.effective) == (0, pytest.approx(2))


def test_rare_exploration_does_not_drown_direct_evidence():
    rng = np.random.default_rng(0)
    logged = np.repeat([[0.999, 0.001], [0.0, 1.0]], [5000, 200], axis=0)
    stretches = np.repeat([0, 1], [5000, 200])
    view = view_of(np.tile([0.0, 1.0], (5200, 1)), logged, draw(rng, logged), stretches)
    assert view.effective == pytest.approx((view.taken == 1).sum())


def test_a_log_that_lacks_its_rare_rows_is_not_worth_more_for_it():
    logged = np.repeat([[0.0, 1.0], [0.999, 0.001]], 500, axis=0)
    view = view_of(np.tile([0.0, 1.0], (1000, 1)), logged, logged.argmax(axis=1))
    assert view.effective == pytest.approx(2, abs=0.01)


def test_choices_that_were_never_possible_are_reported():
    logged, target = np.tile([1.0, 0.0], (10, 1)), np.tile([0.7, 0.3], (10, 1))
    view = view_of(target, logged, np.zeros(10, dtype=int))
    assert (view.uncovered, view.effective) == (pytest.approx(0.3), 0)


def test_agreeing_samples_do_not_give_certainty():
    found = interval(np.zeros(40), span=1, effective=40)
    assert found.high > 0.04


@pytest.mark.parametrize("events", [0, 2, 5, 20, 39, 40])
def test_a_rate_s_interval_holds_wilson_s_and_little_more(events):
    found = rate_interval((np.arange(40) < events).astype(float), effective=40)
    wilson = binomtest(events, 40).proportion_ci(method="wilson")
    assert found.mean == pytest.approx(events / 40)
    assert -1e-6 < wilson.low - found.low < 0.05
    assert -1e-6 < found.high - wilson.high < 0.05


def test_an_amount_s_interval_allows_for_a_long_tail():
    samples = np.random.default_rng(0).exponential(100, (2000, 30))
    found = [amount_interval(terms, effective=30) for terms in samples]
    assert 0.93 < np.mean([each.low <= 100 <= each.high for each in found]) < 0.98
    assert amount_interval(np.zeros(30), effective=30).high == 0


def test_missing_values_are_unobserved_and_not_zero():
    rng = np.random.default_rng(0)
    kinds, actions = rng.integers(2, size=(2, 40_000))
    values = (rng.random(40_000) < np.where(kinds, 0.9, 0.3)).astype(float)
    seen = np.where(rng.random(40_000) < np.where(kinds, 0.05, 0.5), values, np.nan)
    assert abs(np.nanmean(seen) - values.mean()) > 0.2
    assert fill_missing(seen, kinds, kinds, actions).mean() == pytest.approx(
        values.mean(), abs=0.01
    )
    assert fill_missing(values, kinds, kinds, actions) == pytest.approx(values)


def test_predictions_are_those_of_a_ridge_that_never_saw_the_row():
    rng = np.random.default_rng(0)
    features, taken = rng.normal(size=(200, 3)), rng.integers(2, size=200)
    values = features[:, 0] * taken + rng.normal(size=200)
    held = np.arange(200) % FOLDS == 2
    rows = ~held & (taken == 1)
    expected = Ridge(RIDGE_PENALTY).fit(features[rows], values[rows]).predict(features[held])
    assert cross_predict(features, taken, values, 2)[held, 1] == pytest.approx(expected)

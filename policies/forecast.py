"""What each of a profile's actions is expected to do with a question.

Reward is not learnt as one number. Tokens, refusals and failures are measured on every request,
so only the quality of answers and of refusals has to wait for feedback. Each part is a linear
model over the long memory, moved by any change that a short memory makes plain.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bandits.pooling import Sample, believed_change, pooled_levels, pooled_slopes
from policies.filing import LATELY, LEARNT, RATED, TERMS, product_names, target_names
from policies.ledger import Ledger
from policies.likeness import likeness, nominal_tokens, same
from policies.measures import Floats
from policies.profiles import Profile
from policies.recall import table
from policies.reward import Weights, merit, token_penalty

REFRESH_EVERY = 20
"""Requests or verdicts. The long memory is fitted again after ten times as many."""
ENOUGH_VERDICTS = 30
"""With fewer, nothing is taken to be known about quality."""

_NOISE = 0.2
"""The variance of one verdict, or of whether one question is refused."""
_SPREADS = np.array([0.02, 0.05, 0.15])
"""Rival guesses at how far apart the rates of unlike actions lie."""
_GUESS_WEIGHT = 0.2
_HOPE = 0.6
"""An untried action is taken to be lighter than it looks, so that a limit will try it."""
_RATES = (
    ("studied", "refused", {"guarded": 0.3, "auto": 0.02, "refuse": 1.0}),
    ("answered", "quality", {"guarded": 0.65, "auto": 0.5, "refuse": 0.5}),
    ("refused", "quality", {"guarded": 0.5, "auto": 0.5, "refuse": 0.3}),
)
"""The series, the target and the prior by mode, for refusing and for each kind's quality."""
_TRIANGLE = np.triu_indices(TERMS)
_SQUARE = np.zeros((TERMS, TERMS), dtype=int)
_SQUARE[_TRIANGLE] = _SQUARE.T[_TRIANGLE] = range(len(_TRIANGLE[0]))
_UPPER = np.array([1, 1, 1, np.inf])[:, None]


class Prospects(NamedTuple):
    """By action, after any axis of questions."""

    reward: Floats
    burdens: dict[str, Floats]
    """By limit. For `p95_ms`, the chance of being slower than it."""


@dataclass(frozen=True)
class Forecast:
    weights: Weights
    coefficients: Floats
    """By term, part and action. The parts are those of `_RATES`, then tokens."""
    covariances: Floats
    """Of the three rates' levels, between actions."""
    centre: Floats
    """The terms of a typical question."""
    failing: Floats
    slow: Floats
    token_price: Floats
    verdicts: float

    def rewards(self, terms: Floats) -> Floats:
        return self._reward(self._parts(terms))

    def prospects(self, terms: Floats) -> Prospects:
        """For one question's terms, or a row of them for each of several."""
        parts = self._parts(terms)
        refusing, right, _, tokens = parts.swapaxes(0, -2)
        working = 1 - self.failing
        burdens = {
            "refusal_rate": working * refusing,
            "wrong_rate": working * (1 - refusing) * (1 - right),
            "mean_tokens": working * tokens,
            "mean_cost": working * self.token_price * tokens,
            "p95_ms": self.slow + 0 * tokens,
        }
        return Prospects(self._reward(parts), burdens)

    @cached_property
    def doubt(self) -> Floats:
        """The covariance of the actions' mean rewards."""
        refusing, right, rightly_refused, _ = self._parts(self.centre)
        (answer, answer_gain), (refusal, refusal_gain) = self._merits
        effects = (1 - self.failing) * np.array(
            [
                refusal + refusal_gain * rightly_refused - answer - answer_gain * right,
                answer_gain * (1 - refusing),
                refusal_gain * refusing,
            ]
        )
        doubt: Floats = (effects[:, :, None] * self.covariances * effects[:, None, :]).sum(axis=0)
        return doubt

    @cached_property
    def _merits(self) -> list[tuple[float, float]]:
        """For an answer and a refusal: the merit when wrong, and what being right adds."""
        ends = [[merit(self.weights, q, refused=kind) for q in (0, 1)] for kind in (False, True)]
        return [(wrong, right - wrong) for wrong, right in ends]

    def _parts(self, terms: Floats) -> Floats:
        linear = terms @ self.coefficients.reshape(TERMS, -1)
        parts: Floats = np.minimum(np.maximum(linear.reshape(*terms.shape[:-1], 4, -1), 0), _UPPER)
        return parts

    def _reward(self, parts: Floats) -> Floats:
        refusing, right, rightly_refused, tokens = parts.swapaxes(0, -2)
        (answer, answer_gain), (refusal, refusal_gain) = self._merits
        answered = answer + answer_gain * right
        earned = answered + refusing * (refusal + refusal_gain * rightly_refused - answered)
        earned -= token_penalty(self.weights, 1) * tokens
        reward: Floats = earned + self.failing * (self.weights.worst - earned)
        return reward


class _Fit(NamedTuple):
    coefficients: Floats
    covariances: Floats
    centre: Floats
    slow: Floats


class Forecaster:
    """Keeps a forecast as fresh as the ledger, without working it out for every request."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        actions = profile.actions
        self._arms = [action.arm for action in actions]
        self._sizes = np.array([nominal_tokens(action) for action in actions])
        self._generates = self._sizes > 0
        self._usual_model = np.array([action.model is None for action in actions])
        self._priors = [np.array([prior[a.mode] for a in actions]) for *_, prior in _RATES]
        self._kin = same(actions, "mode")
        shared = 0.1**2 + 0.2**2 * self._kin + 0.1**2 * same(actions, "mode", "model")
        apart = likeness(actions) + 0.15 * np.eye(len(actions))
        self._kernels = shared + _SPREADS[:, None, None] ** 2 * apart
        slow_ms = profile.limits.p95_ms or 0
        self._speeds = [f"over_{slow_ms:g}", f"within_{slow_ms:g}"]
        self._fitted_at = self._refreshed_at = (-np.inf, -np.inf)

    def current(self, ledger: Ledger) -> Forecast:
        if _is_due(ledger, self._refreshed_at, REFRESH_EVERY):
            if _is_due(ledger, self._fitted_at, 10 * REFRESH_EVERY):
                self._fit, self._fitted_at = (
                    self._fitted(ledger),
                    (ledger.requests, ledger.feedback),
                )
            self._forecast = self._refreshed(ledger)
            self._refreshed_at = (ledger.requests, ledger.feedback)
        return self._forecast

    def _fitted(self, ledger: Ledger) -> _Fit:
        memory = f"{LEARNT}:{self._profile.half_life}"

        def sums(names: list[str]) -> Floats:
            return table(memory, ledger, self._arms, names)

        products = {series: sums(product_names(series))[:, _SQUARE] for series, *_ in _RATES}
        spent = Sample.of(products["studied"], sums(target_names("studied", "tokens")))
        centre = spent.centre
        lines, covariances = [], []
        for (series, target, _), prior in zip(_RATES, self._priors, strict=True):
            sample = Sample.of(products[series], sums(target_names(series, target)))
            measured = series == "studied"
            kinship = self._kin if measured else 0.3 + 0.7 * self._kin
            slopes = pooled_slopes(sample, kinship, 50 if measured else 100, 400)
            kernels = self._kernels * self._kin * self._generates if measured else self._kernels
            errors = _NOISE / sample.counts
            levels, covariance = pooled_levels(
                sample.adjusted(slopes, centre), errors, prior, kernels
            )
            lines.append((levels, slopes))
            covariances.append(covariance)

        slopes = pooled_slopes(spent, 0 * self._kin, 1, 5)
        lines.append((self._guessing(spent.adjusted(slopes, centre), spent.counts, 1.0), slopes))
        over, within = sums(self._speeds).T
        slow = self._guessing(over / (over + within + 1e-9), over + within, 0.0).clip(0, 1)
        coefficients = [np.vstack([levels - slopes @ centre, slopes.T]) for levels, slopes in lines]
        return _Fit(
            np.stack(coefficients, axis=1), np.array(covariances), np.append(1, centre), slow
        )

    def _guessing(self, means: Floats, counts: Floats, usual: float) -> Floats:
        """Means that grow with an action's size, with a guess for those barely tried."""
        rate = (counts @ means + usual) / (counts @ self._sizes + 1)
        guesses = _GUESS_WEIGHT / (1 + counts) * (_HOPE * rate * self._sizes - means)
        blend: Floats = means + guesses / (counts + _GUESS_WEIGHT / (1 + counts))
        return blend

    def _refreshed(self, ledger: Ledger) -> Forecast:
        fit, arms = self._fit, self._arms
        measures = ["refused", "tokens", "failed", "cost", *self._speeds]
        lately = table(LATELY, ledger, arms, [*measures, *product_names("studied")[:TERMS]])
        (refused, tokens, failed, cost, over, within), studied = lately.T[:6], lately.T[6:]
        rated = table(RATED, ledger, arms, _RATED_NAMES).T.reshape(2, TERMS + 1, -1)

        terms = np.stack([studied, *rated[:, :TERMS], studied], axis=1)
        counts = np.maximum(terms[0], 1e-9)
        expected = (terms * fit.coefficients).sum(axis=0) / counts
        surprises = np.array([refused, *rated[:, TERMS], tokens]) / counts - expected
        variances = np.full_like(expected, _NOISE)
        variances[-1] = (0.3 * expected[-1]) ** 2
        coefficients = fit.coefficients.copy()
        coefficients[0] += believed_change(surprises, counts, variances)

        timed = over + within + 1e-9
        slower = believed_change(over / timed - fit.slow, timed, fit.slow * (1 - fit.slow) + 0.02)
        usual_price = self._usual_model * cost.sum() / (tokens.sum() + 1e-9)
        return Forecast(
            weights=self._profile.weights,
            coefficients=coefficients,
            covariances=fit.covariances,
            centre=fit.centre,
            failing=failed / (failed + studied[0] + 1),
            slow=fit.slow + slower,
            token_price=(cost + usual_price) / (tokens + 1),
            verdicts=ledger.feedback,
        )


_RATED_NAMES = [
    name
    for kind in ("answered", "refused")
    for name in (*product_names(kind)[:TERMS], f"{kind}:quality.0")
]


def _is_due(ledger: Ledger, then: tuple[float, float], every: int) -> bool:
    """Sooner while there is little data, since each piece then matters."""
    requests, feedback = ledger.requests, ledger.feedback
    return abs(requests - then[0]) >= min(every, 1 + requests / 5) or abs(
        feedback - then[1]
    ) >= min(every, 1 + feedback / 5)

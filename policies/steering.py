"""The shares of traffic that keep a profile's limits at the least loss of reward."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from bandits.priorities import Compromise, compromise
from policies.aims import SLOW_SHARE, Aim, aims
from policies.filing import LATELY
from policies.forecast import ENOUGH_VERDICTS, Forecast, Prospects
from policies.ledger import Ledger, Tally
from policies.measures import Floats
from policies.profiles import Profile
from policies.recall import recalled

Prices = Mapping[str, float]
"""By limit, the reward that a unit of it is worth."""

_EVEN_SHARE = 0.01
_OPTIMISM = 0.5
_LEEWAY = 0.05
"""How far past its nearest value a limit that is out of reach may go, to leave room for reward."""
_POLICY, _HOLDOUT, _EVEN, _ACTIONS = range(4)


@dataclass(frozen=True)
class Plan:
    """Its shares sum to one."""

    policy: float
    holdout: float
    even: float = 0.0
    """Spread over the actions that may be explored, which the policy's share may not reach."""
    moved: Mapping[str, float] = field(default_factory=dict)
    """By action, whatever the question."""
    priced: Sequence[tuple[Prices, float]] = ()
    """For each question, to the action that is best at those prices."""
    bonus: Floats | float = 0.0
    """Added to each action's reward: hope for the little known, and a bar on the unusable."""
    prices: Prices = field(default_factory=dict)
    """Those of the limits that bind."""
    nearest: Mapping[str, float] = field(default_factory=dict)
    """For each limit that is out of reach, the least value that is not."""

    def best_at(self, prices: Prices, prospects: Prospects) -> np.ndarray:
        values = prospects.reward + self.bonus
        for limit, price in prices.items():
            values = values - price * prospects.burdens[limit]
        return np.asarray(values.argmax(axis=-1))


class Steering:
    def __init__(self, profile: Profile, holdout: float) -> None:
        self._profile = profile
        self._names = list(profile.by_name)
        explorable = np.array([action in profile.explorable for action in profile.actions])
        # Refusing is the cheapest and fastest thing to do. Only a limit on a rate unlocks it.
        unlocked = bool(profile.limits.declared.keys() & {"refusal_rate", "wrong_rate"})
        self._usable = np.flatnonzero(explorable | unlocked)
        self._barred = np.where(explorable | unlocked, 0, np.inf)
        each = np.eye(len(self._names))
        baseline = each[self._names.index(profile.baseline)]
        self._mixes = np.vstack([baseline, explorable / explorable.sum(), each[self._usable]])
        self._reserved = (holdout, min(profile.explore, _EVEN_SHARE))
        self.free = Plan(policy=1 - holdout, holdout=holdout)

    def plan(
        self, ledger: Ledger, forecast: Forecast, terms: Floats, chances: Floats, last: Plan
    ) -> Plan:
        """`terms` and `chances` are those of recent questions, and of the policy's choices."""
        wanted, prospects = aims(self._profile, ledger), forecast.prospects(terms)
        if not wanted:
            return self.free
        values = np.array([prospects.reward, *(prospects.burdens[limit] for limit in wanted)])
        followed = (values * chances).sum(axis=2).mean(axis=1)
        fixed = values.mean(axis=1) @ self._mixes.T
        unsteered = self.free.policy * followed[1:] + self.free.holdout * fixed[1:, 0]
        if all(unsteered <= [aim.aim for aim in wanted.values()]):
            return self.free

        learnt = forecast.verdicts >= ENOUGH_VERDICTS
        hope = learnt * _OPTIMISM * np.sqrt(np.abs(forecast.doubt.diagonal()))
        draft = Plan(0, 0, bonus=hope - self._barred)
        # Column generation, a step a plan: the prices in use, and those that the last plan found.
        rules = [p for p, _ in last.priced] + [last.prices] if learnt and len(terms) > 1 else []
        picks = [np.eye(len(self._names))[draft.best_at(prices, prospects)] for prices in rules]
        priced = [(values * pick).sum(axis=2).mean(axis=1) for pick in picks]
        mixes = np.vstack([chances.mean(axis=0), self._mixes, *(p.mean(axis=0) for p in picks)])
        options = np.column_stack([followed, fixed, *priced])
        gains = options[0] + mixes @ hope
        # The policy is trusted, so traffic leaves it only as far as a limit needs.
        gains[[_HOLDOUT, _EVEN]] -= 1e-4
        gains[_POLICY] = gains.max() + 1e-4

        burdens = dict(zip(wanted, options[1:], strict=True))
        shares, prices, nearest = self._settle(ledger, gains, burdens, wanted, mixes)
        moved = zip(self._usable, shares[_ACTIONS:], strict=False)
        by_rule = zip(rules, shares[_ACTIONS + len(self._usable) :], strict=True)
        return Plan(
            policy=shares[_POLICY],
            holdout=shares[_HOLDOUT],
            even=shares[_EVEN],
            moved={self._names[action]: share for action, share in moved if share},
            priced=[(rule, share) for rule, share in by_rule if share],
            bonus=draft.bonus,
            prices=prices,
            nearest=nearest,
        )

    def _settle(
        self,
        ledger: Ledger,
        gains: Floats,
        burdens: dict[str, Floats],
        wanted: Mapping[str, Aim],
        mixes: Floats,
    ) -> tuple[list[float], Prices, dict[str, float]]:
        bounds = [(limit, max(aim)) for limit, aim in wanted.items()]
        goals = [(limit, aim.aim) for limit, aim in wanted.items()]
        found = self._solve(gains, burdens, rows := bounds + goals)
        missed = {
            limit: over for (limit, _), over in zip(bounds, found.excess, strict=False) if over
        }
        nearest = {limit: float(found.shares @ burdens[limit]) for limit in missed}
        if missed:
            eased = {n: nearest[n] + min(over, _LEEWAY * nearest[n]) for n, over in missed.items()}
            if "p95_ms" in missed:
                nearest["p95_ms"], burdens["p95_ms"] = self._fastest(ledger, burdens, bounds, mixes)
                eased["p95_ms"] = SLOW_SHARE
            rows = [row for row in rows if row[0] not in missed] + list(eased.items())
            found = self._solve(gains, burdens, rows)
        prices = dict.fromkeys(wanted, 0.0)
        for (limit, _), price in zip(rows, found.prices.tolist(), strict=False):
            prices[limit] += price
        binding = {limit: price for limit, price in prices.items() if price > 1e-12}
        return found.shares.tolist(), binding, nearest

    def _solve(
        self, gains: Floats, burdens: Mapping[str, Floats], rows: Sequence[tuple[str, float]]
    ) -> Compromise:
        """The holdout and the even share are bounds too, and give way to all the others."""
        reserved = -np.eye(len(gains))[[_HOLDOUT, _EVEN]]
        return compromise(
            gains,
            np.vstack([*(burdens[limit] for limit, _ in rows), reserved]),
            np.array([*(bound for _, bound in rows), *(-share for share in self._reserved)]),
        )

    def _fastest(
        self,
        ledger: Ledger,
        burdens: Mapping[str, Floats],
        bounds: Sequence[tuple[str, float]],
        mixes: Floats,
    ) -> tuple[float, Floats]:
        """The p95 of the mix that is fastest on average, and each option's share slower than it."""
        tallies = [recalled(LATELY, ledger, action.arm) for action in self._profile.actions]
        times = mixes @ [tally.mean("latency_ms") or 0 for tally in tallies]
        shares = self._solve(0 * times, {**burdens, "": times}, [*bounds[:-1], ("", 0)]).shares
        weights = [s / (t.outcomes or 1) for s, t in zip(shares @ mixes, tallies, strict=True)]
        p95_ms = max(Tally.total(tallies, weights).p95_ms or 0, self._profile.limits.p95_ms or 0)
        eased = (1 + _LEEWAY) * p95_ms
        return p95_ms, mixes @ [tally.slower_than(eased) or 0 for tally in tallies]

"""Adds the holdout to a policy's choice, and moves as much traffic as the limits need."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from policies.ceilings import Fitting
from policies.contextual import Contextual
from policies.filing import TERMS, terms_of
from policies.forecast import Forecast, Forecaster
from policies.ledger import Ledger
from policies.policy import Choice, Fixed, Policy, Situation
from policies.profiles import Profile
from policies.steering import Plan, Steering

RECENT = 200
"""How many of the latest questions a plan is worked out on."""
LEAST_EVEN_SHARE = 0.001
"""It never gives way, so that an action which is ruled out can be seen to recover."""


class Governor:
    def __init__(self, profile: Profile, policy: Policy) -> None:
        self.profile = profile
        self.policy = policy
        self.forecaster = (
            policy.forecaster if isinstance(policy, Contextual) else Forecaster(profile)
        )
        self.fitting = Fitting(profile, self.forecaster)
        self._steering = Steering(profile, profile.held_out)
        self._limited = bool(profile.limits.declared)
        self._names = list(profile.by_name)
        self._terms = np.zeros((RECENT, TERMS))
        self._chances = np.eye(len(self._names))[[self._names.index(profile.baseline)] * RECENT]
        self._seen = 0
        self._plan = self._steering.free
        self._planned_on: tuple[Forecast, int] | None = None

    def choose(self, situation: Situation, ledger: Ledger) -> Choice:
        choice = self.policy.choose(situation, ledger)
        if isinstance(self.policy, Fixed):
            return choice
        if self._limited:
            self._note(situation, choice)
        plan = self.plan(ledger)

        chances: defaultdict[str, float] = defaultdict(float)
        why: dict[str, str] = {}
        for name, share, reason in self._parts(plan, choice, ledger):
            if share > chances[name]:
                why[name] = reason
            chances[name] += share
        possible = {name: min(chance, 1.0) for name, chance in chances.items() if chance}
        return Choice(possible, choice.cluster, why, tuple(plan.prices))

    def plan(self, ledger: Ledger) -> Plan:
        if not self._limited:
            return self._plan
        forecast, last = self.forecaster.current(ledger), self._planned_on
        if last is None or last[0] is not forecast or self._seen > last[1] + min(last[1], RECENT):
            chances = self._chances[: max(self._seen, 1)]
            if self._seen and self.policy.reads == "features":
                terms = self._terms[: self._seen]
            else:
                terms, chances = forecast.centre[None], chances.mean(axis=0, keepdims=True)
            self._plan = self._steering.plan(ledger, forecast, terms, chances, self._plan)
            self._planned_on = forecast, self._seen
        return self._plan

    def _note(self, situation: Situation, choice: Choice) -> None:
        row = self._seen % RECENT
        self._chances[row] = [choice.probabilities.get(name, 0.0) for name in self._names]
        if self.policy.reads == "features":
            self._terms[row] = terms_of(situation.features)
        self._seen += 1

    def _parts(
        self, plan: Plan, choice: Choice, ledger: Ledger
    ) -> Iterator[tuple[str, float, str]]:
        """Each is an action, a share of the traffic for it, and the reason."""
        steered = plan is not self._steering.free
        spare = max(min(self.profile.explore, LEAST_EVEN_SHARE) - plan.even, 0) if steered else 0
        kept = 1 - spare
        for name, chance in choice.probabilities.items():
            yield (
                name,
                kept * plan.policy * chance,
                choice.why.get(name, f"chosen by {self.policy.name}"),
            )
        yield self.profile.baseline, kept * plan.holdout, "holdout"
        if not steered:
            return
        for action in self.profile.explorable:
            yield (
                action.name,
                (kept * plan.even + spare) / len(self.profile.explorable),
                "exploring",
            )
        holding = f"holding {' and '.join(plan.prices) or 'the limits'}"
        for name, share in plan.moved.items():
            yield name, kept * share, holding
        if plan.priced:
            terms = self._terms[(self._seen - 1) % RECENT]
            prospects = self.forecaster.current(ledger).prospects(terms)
            for prices, share in plan.priced:
                yield self._names[plan.best_at(prices, prospects)], kept * share, holding

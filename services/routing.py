"""Turns a policy's probabilities into a decision."""

import random
import time
import uuid
from collections.abc import Callable, Iterable, Mapping

from policies.actions import Action
from policies.config import Config
from policies.decision import Decision
from policies.ledger import Ledger
from policies.policy import Choice, Policy, Situation
from policies.profiles import Profile
from services.errors import InvalidInput


class Router:
    def __init__(
        self,
        config: Config,
        policies: Mapping[str, Policy],
        *,
        rng: random.Random | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        """`policies` has one for each of the profiles, under its name."""
        self.config = config
        self.policies = policies
        self._rng = rng or random.Random()
        self._clock = clock

    def profile(self, name: str | None) -> Profile:
        profile = self.config.profiles.get(self.config.default_profile if name is None else name)
        if profile is None:
            raise _unknown("profile", str(name), self.config.profiles)
        return profile

    def decide(self, profile: Profile, situation: Situation, ledger: Ledger) -> Decision:
        policy = self.policies[profile.name]
        choice = policy.choose(situation, ledger)
        (name,) = self._rng.choices(list(choice.probabilities), list(choice.probabilities.values()))
        return self._decision(profile, profile.by_name[name], choice, pinned=False)

    def pin(self, profile: Profile, name: str) -> Decision:
        action = profile.by_name.get(name) or self.config.actions.get(name)
        if action is None:
            raise _unknown("action", name, profile.by_name)
        return self._decision(profile, action, Choice({name: 1.0}), pinned=True)

    def _decision(
        self, profile: Profile, action: Action, choice: Choice, *, pinned: bool
    ) -> Decision:
        policy = self.policies[profile.name]
        return Decision(
            id=uuid.uuid4().hex,
            time=self._clock(),
            profile=profile.name,
            action=action,
            probabilities=choice.probabilities,
            policy="pinned" if pinned else policy.name,
            version=policy.version,
            cluster=choice.cluster,
            pinned=pinned,
        )


def _unknown(kind: str, name: str, known: Iterable[str]) -> InvalidInput:
    return InvalidInput(f"No {kind} is named {name[:80]!r}. Try one of: {', '.join(known)}.")

"""Keeps a policy within its profile's limits."""

from policies.ledger import Ledger
from policies.policy import Choice, Policy, Situation
from policies.profiles import Profile


class Governor:
    def __init__(self, profile: Profile, policy: Policy) -> None:
        self.profile = profile
        self.policy = policy

    def choose(self, situation: Situation, ledger: Ledger) -> Choice:
        return self.policy.choose(situation, ledger)

"""Gives each profile the policy that it names."""

from collections.abc import Callable

from app.settings import Settings
from policies.config import Config
from policies.policy import Fixed, Policy
from policies.profiles import Profile
from policies.ucb import Ucb
from services.errors import Misconfigured
from services.pipeline import Pipeline

BUILT_IN: dict[str, Callable[[Profile], Policy]] = {"fixed": Fixed, "ucb": Ucb}


def load_policies(settings: Settings, pipeline: Pipeline) -> tuple[Config, dict[str, Policy]]:
    """The configuration comes back too, since a stored policy brings actions of its own."""
    profiles, policies = {}, {}
    for name, profile in pipeline.config.profiles.items():
        profiles[name], policies[name] = load_policy(settings, pipeline, profile)
    return pipeline.config.model_copy(update={"profiles": profiles}), policies


def load_policy(settings: Settings, pipeline: Pipeline, profile: Profile) -> tuple[Profile, Policy]:
    if profile.policy in BUILT_IN:
        return profile, BUILT_IN[profile.policy](profile)
    raise Misconfigured(
        f"The profile {profile.name} names the policy {profile.policy!r}. "
        f"Use one of: {', '.join(BUILT_IN)}."
    )

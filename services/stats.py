"""How each profile and action is doing, over every worker and replica."""

from pydantic import BaseModel

from policies.ledger import PINNED, ROUTED, Ledger, Tally
from policies.policy import Policy
from policies.profiles import Profile
from services.journal import Journal
from services.routing import Router


class Summary(BaseModel):
    """A mean is null until something has been measured, or judged, for it."""

    requests: int
    feedback: int
    refusals: int
    failures: int
    refusal_rate: float | None
    wrong_rate: float | None
    accuracy: float | None
    mean_reward: float | None
    mean_tokens: float | None
    mean_cost: float | None
    mean_ms: float | None
    p95_ms: float | None


class Standing(BaseModel):
    limit: float
    value: float | None
    holds: bool | None


class ProfileStats(Summary):
    """Pinned requests are counted apart, and stay out of everything else."""

    policy: str
    version: str
    baseline: str
    pinned: Summary
    limits: dict[str, Standing]
    actions: dict[str, Summary]


class Stats(BaseModel):
    requests: int
    feedback: int
    default_profile: str
    profiles: dict[str, ProfileStats]


async def gather_stats(router: Router, journal: Journal) -> Stats:
    profiles = {
        name: _profile_stats(profile, router.policies[name], await journal.read(name))
        for name, profile in router.config.profiles.items()
    }
    summaries = [part for stats in profiles.values() for part in (stats, stats.pinned)]
    return Stats(
        requests=sum(summary.requests for summary in summaries),
        feedback=sum(summary.feedback for summary in summaries),
        default_profile=router.config.default_profile,
        profiles=profiles,
    )


def _profile_stats(profile: Profile, policy: Policy, ledger: Ledger) -> ProfileStats:
    overall = _summary(profile, Tally.total(ledger.arms(ROUTED).values())).model_dump()
    return ProfileStats(
        **overall,
        policy=policy.name,
        version=policy.version,
        baseline=profile.baseline,
        pinned=_summary(profile, Tally.total(ledger.arms(PINNED).values())),
        limits={
            name: _standing(limit, overall[name]) for name, limit in profile.limits.declared.items()
        },
        actions={
            action.name: _summary(profile, ledger.tally(ROUTED, action.arm))
            for action in profile.actions
        },
    )


def _standing(limit: float, value: float | None) -> Standing:
    return Standing(limit=limit, value=value, holds=None if value is None else value <= limit)


def _summary(profile: Profile, tally: Tally) -> Summary:
    return Summary(
        requests=round(tally["requests"]),
        feedback=round(tally["feedback"]),
        refusals=round(tally["refused"]),
        failures=round(tally["failed"]),
        refusal_rate=tally.mean("refused"),
        wrong_rate=tally.wrong_rate,
        accuracy=tally.accuracy,
        mean_reward=tally.mean_reward(profile.weights),
        mean_tokens=tally.mean("tokens"),
        mean_cost=tally.mean("cost"),
        mean_ms=tally.mean("latency_ms"),
        p95_ms=tally.p95_ms,
    )

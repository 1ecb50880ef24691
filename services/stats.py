"""How each profile and action is doing, over every worker and replica."""

from pydantic import BaseModel

from policies.aims import SLOW_SHARE
from policies.filing import REQUEST_WINDOW, VERDICT_WINDOW
from policies.governor import Governor
from policies.ledger import FALLBACK, PINNED, ROUTED, Ledger, Tally
from policies.profiles import Profile
from policies.proof import Gain, gain
from policies.recall import window
from services.journal import Journal
from services.routing import Router

_BINDING_SHARE = 0.2
"""A limit binds when traffic was being moved for it on this share of the window's requests."""


class Means(BaseModel):
    """A mean is null until something has been measured, or judged, for it."""

    refusal_rate: float | None
    wrong_rate: float | None
    accuracy: float | None
    mean_reward: float | None
    mean_tokens: float | None
    mean_cost: float | None
    mean_ms: float | None
    p95_ms: float | None


class Summary(Means):
    requests: int
    feedback: int
    refusals: int
    failures: int


class ActionStats(Summary):
    recent_share: float | None


class Standing(BaseModel):
    limit: float
    value: float | None
    """Over the window."""
    holds: bool | None
    binding: bool
    """Traffic is being moved to hold it."""
    feasible: bool
    nearest: float | None
    """If it is not feasible, the least value that is, given the limits that come before it."""


class ProfileStats(Summary):
    """Since the start, apart from `recent` and `limits`. Pinned requests are counted apart."""

    policy: str
    version: str
    baseline: str
    window: int
    recent: Means
    limits: dict[str, Standing]
    gain: Gain
    actions: dict[str, ActionStats]
    fallbacks: dict[str, Summary]
    """By the model that stood in. Its answers teach nothing about an action's quality."""
    pinned: Summary


class Stats(BaseModel):
    requests: int
    feedback: int
    default_profile: str
    profiles: dict[str, ProfileStats]


async def gather_stats(router: Router, journal: Journal) -> Stats:
    profiles = {
        name: profile_stats(governor, await journal.read(name))
        for name, governor in list(router.governors.items())
    }
    summaries = [part for stats in profiles.values() for part in (stats, stats.pinned)]
    return Stats(
        requests=sum(summary.requests for summary in summaries),
        feedback=sum(summary.feedback for summary in summaries),
        default_profile=router.config.default_profile,
        profiles=profiles,
    )


def profile_stats(governor: Governor, ledger: Ledger) -> ProfileStats:
    profile, routed = governor.profile, ledger.arms(ROUTED)
    requests = window(profile, ledger, REQUEST_WINDOW)
    recent = _means(profile, requests, window(profile, ledger, VERDICT_WINDOW))
    nearest = governor.plan(ledger).nearest

    def share(measure: str) -> float | None:
        return requests[measure] / requests["requests"] if requests["requests"] else None

    def standing(name: str, limit: float) -> Standing:
        value = getattr(recent, name)
        holds = None if value is None else value <= limit
        out_of_reach = holds is False and name in nearest
        return Standing(
            limit=limit,
            value=value,
            holds=holds,
            binding=(share(f"binding:{name}") or 0) >= _BINDING_SHARE,
            feasible=not out_of_reach,
            nearest=nearest[name] if out_of_reach else None,
        )

    return ProfileStats(
        **dict(_summary(profile, Tally.total(routed.values()))),
        policy=governor.policy.name,
        version=governor.policy.version,
        baseline=profile.baseline,
        window=profile.window,
        recent=recent,
        limits={name: standing(name, limit) for name, limit in profile.limits.declared.items()},
        gain=gain(profile, ledger),
        actions={
            action.name: ActionStats(
                **dict(_summary(profile, ledger.tally(ROUTED, action.arm))),
                recent_share=share(f"pulls:{action.name}"),
            )
            for action in profile.actions
        },
        fallbacks={
            arm.removeprefix(FALLBACK): _summary(profile, Tally(tally, requests=tally.outcomes))
            for arm, tally in routed.items()
            if arm.startswith(FALLBACK)
        },
        pinned=_summary(profile, Tally.total(ledger.arms(PINNED).values())),
    )


def _means(profile: Profile, measured: Tally, judged: Tally) -> Means:
    return Means(
        refusal_rate=measured.mean("refused"),
        wrong_rate=judged.wrong_rate,
        accuracy=judged.accuracy,
        mean_reward=judged.mean_reward(profile.weights),
        mean_tokens=measured.mean("tokens"),
        mean_cost=measured.mean("cost"),
        mean_ms=measured.mean("latency_ms"),
        p95_ms=_p95_ms(measured, profile.limits.p95_ms),
    )


def _p95_ms(tally: Tally, limit: float | None) -> float | None:
    """Interpolating must not put it on the wrong side of the limit, where the count is exact."""
    p95_ms = tally.p95_ms
    if p95_ms is None or limit is None:
        return p95_ms
    holds = (tally.slower_than(limit) or 0) <= SLOW_SHARE
    return min(p95_ms, limit) if holds else max(p95_ms, 1.001 * limit)


def _summary(profile: Profile, tally: Tally) -> Summary:
    return Summary(
        **dict(_means(profile, tally, tally)),
        requests=round(tally["requests"]),
        feedback=round(tally["feedback"]),
        refusals=round(tally["refused"]),
        failures=round(tally["failed"]),
    )

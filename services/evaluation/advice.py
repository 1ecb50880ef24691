"""An evaluation in plain words: what to use, and what to beware of."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from policies.profiles import Profile
from services.evaluation.contest import BEST_FIXED, Contender
from services.evaluation.evaluation import Evaluation, Result

COLLAPSE = 0.5
"""Refusing more than this share of the answerable questions is refusal collapse."""


@dataclass(frozen=True)
class Advice:
    policy: str
    """A built-in or trained policy's name."""
    headline: str
    reason: str
    toml: str


def advise(evaluation: Evaluation) -> Advice:
    """A policy is recommended only on evidence: otherwise the simpler fixed action is."""
    fixed, profile = evaluation.results[BEST_FIXED], evaluation.profile
    sound = [p for p in evaluation.policies if _keeps_up(p, fixed) and not collapsed(p)]
    better = [p for p in sound if p.gain.reward.positive or fixed.broken_limits]
    if better:
        best = max(better, key=lambda result: result.reward.mean)
        why = (
            f"The best fixed action breaks {_limits(fixed.broken_limits)}."
            if fixed.broken_limits
            else f"It earns {best.gain.reward:+.3f} more reward than the best fixed action."
        )
        if best.clearly_over:
            why += f" This policy comes nearer, but still breaks {_limits(best.broken_limits)}."
        toml = profile_toml(profile.name, {"policy": best.name})
        return Advice(best.name, f"Use the policy {best.name}.", f"{_figures(best)} {why}", toml)

    name = evaluation.best_fixed.name
    policy = "contextual" if profile.limits.declared else "fixed"
    settings: dict[str, object] = {"policy": policy, "baseline": name}
    if name not in profile.by_name:
        settings["actions"] = [name]
    why = (
        "No trained policy is clearly better while it keeps answering within the limits."
        if evaluation.policies
        else "Run `ragdial train` to see whether routing adds to that."
    )
    own = evaluation.results[Contender("action", name)]
    reason = f"{_figures(own)} {why}"
    if own.broken_limits:
        reason += f" Even this action breaks {_limits(own.broken_limits)}."
    if collapsed(own):
        reason += " It refuses most answerable questions: a `refusal_rate` limit would stop that."
    if profile.limits.declared:
        reason += " Serve it as the baseline of `contextual`, since `fixed` holds no limits."
    toml = profile_toml(profile.name, settings)
    return Advice(policy, f"Use the fixed action {name}.", reason, toml)


def _keeps_up(policy: Result, fixed: Result) -> bool:
    """A limit may be out of everyone's reach, and then coming nearer to it has to do."""
    ours, theirs = policy.broken_limits, fixed.broken_limits
    return all(ours[limit] < theirs.get(limit, 0) for limit in policy.clearly_over)


def collapsed(result: Result) -> bool:
    return result.needless_refusals is not None and result.needless_refusals.mean > COLLAPSE


def cautions(evaluation: Evaluation) -> Iterator[str]:
    fixed = evaluation.results[BEST_FIXED]
    for result in evaluation.policies:
        subject = f"Under {evaluation.profile.name}, the policy {result.name}"
        if result.needless_refusals and collapsed(result):
            yield (
                f"{subject} shows refusal collapse: it refuses {result.refusal_rate.mean:.0%} of "
                f"all questions, and {result.needless_refusals.mean:.0%} of the answerable ones. "
                "Set a `refusal_rate` limit, and train with the `reward` objective."
            )
        if result.broken_limits:
            doubt = "" if result.clearly_over else ", though by no more than chance explains"
            yield f"{subject} breaks {_limits(result.broken_limits)} on held-out groups{doubt}."
        if not result.gain.reward.positive and not fixed.broken_limits:
            yield (
                f"{subject} does not beat the best fixed action ({evaluation.best_fixed.name}) on "
                f"held-out groups: its gain in reward is {result.gain.reward:+.3f}."
            )


def unmet(profile: Profile, achievable: Mapping[str, float]) -> Iterator[str]:
    declared = profile.limits.declared
    for limit, value in achievable.items():
        if value == declared[limit]:
            continue
        before = list(declared)[: list(declared).index(limit)]
        beside = f" beside {' and '.join(before)}" if before else ""
        yield (
            f"Under {profile.name}, no mix of actions meets {limit} = {declared[limit]:g}{beside}. "
            f"The nearest achievable value is {value:.4g}, and `reward` policies aim for that."
        )


def _figures(result: Result) -> str:
    return (
        f"It answers or refuses rightly {result.exact_match.mean:.0%} of "
        f"the time, answers {result.wrong_rate.mean:.0%} wrongly, refuses "
        f"{result.refusal_rate.mean:.0%}, and uses {result.mean_tokens.mean:.0f} tokens a question."
    )


def _limits(reached: Mapping[str, float]) -> str:
    return " and ".join(f"the limit on {limit} (at {v:.4g})" for limit, v in reached.items())


def profile_toml(profile: str, settings: Mapping[str, object]) -> str:
    def quoted(value: object) -> str:
        return json.dumps(value, ensure_ascii=False)

    key = profile if re.fullmatch(r"[\w-]+", profile, re.ASCII) else quoted(profile)
    return "\n".join([f"[profiles.{key}]", *(f"{k} = {quoted(v)}" for k, v in settings.items())])

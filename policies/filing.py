"""What a record adds to the sums that follow recent traffic, and to the proof of gain.

Sums can only be added to, so forgetting takes two forms. A window is a row of buckets, of
which the old ones are dropped. A fading memory gives each record a weight that doubles with
every half-life, so that what came before counts for less without being touched.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from policies.decision import Record, Stamp
from policies.reward import Outcome

Filed = tuple[str, str, Mapping[str, float]]
"""A scope, an arm and measures."""

ALL = "all"
"""Stands for the arm in sums that cover every action."""
REQUEST_WINDOW, VERDICT_WINDOW = "window", "verdicts"
LATELY, RATED, LEARNT = "lately", "rated", "learnt"
PROOF = "proof"

EPOCH = 64
"""After so many half-lives a memory starts a new scope, long before a weight could overflow."""

TYPICAL = {
    "sentence_certainty": 0.6,
    "sentence_coverage": 0.6,
    "chunk_length": 6.5,
    "context_length": 8.2,
    "question_negated": 0.0,
    "dense_max": 0.6,
    "score_gap": 1.0,
    "question_length": 4.0,
    "chunk_coverage": 0.7,
}
"""The features that are learnt from, and what an absent one counts as. Sums refer to them by
position, so add new ones at the end."""
TERMS = 1 + len(TYPICAL)


def kind_of(outcome: Outcome) -> str:
    return "failed" if outcome.failed else "refused" if outcome.refused else "answered"


def terms_of(features: Mapping[str, float]) -> list[float]:
    """A constant and the features. `asinh` tames callers' own scores, which have any scale."""
    return [1.0, *(math.asinh(features.get(n, usual) - usual) for n, usual in TYPICAL.items())]


@cache
def term_names(series: str, count: int) -> list[str]:
    """The upper triangle of the terms' products, by rows. The first row is the terms."""
    return [f"{series}:{row}.{column}" for row in range(count) for column in range(row, count)]


@cache
def target_names(series: str, target: str, count: int) -> list[str]:
    return [f"{series}:{target}.{term}" for term in range(count)]


def filed(record: Record, stamp: Stamp, measures: Mapping[str, float]) -> Iterator[Filed]:
    decision, outcome = record.decision, record.outcome
    pull = {f"pulls:{decision.action.name}": 1.0}
    yield f"{REQUEST_WINDOW}:{stamp.request_bucket}", ALL, {**measures, **pull}
    if outcome is None:
        return
    verdict = {name: measures[name] for name in _VERDICT_MEASURES if name in measures}
    yield f"{VERDICT_WINDOW}:{stamp.verdict_bucket}", ALL, verdict
    if stamp.baseline:
        yield PROOF, stamp.baseline, _proof(record, stamp.baseline)

    arm, lately = decision.action.arm, dict(measures)
    learnt: dict[str, float] = {}
    # A fallback's delay and tokens follow from the choice, but say nothing of its own model.
    if not (outcome.failed or record.fallback):
        terms = terms_of(decision.features)[: stamp.terms]
        if stamp.studied:
            targets = {"refused": float(outcome.refused), "tokens": float(outcome.tokens)}
            learnt |= _moments("studied", terms, targets)
            lately |= _means("studied", terms, targets)
        if record.quality is not None:
            learnt |= _moments(kind_of(outcome), terms, {"quality": record.quality})
            rated = _means(kind_of(outcome), terms, {"quality": record.quality})
            yield _fading(RATED, stamp.rated, arm, rated)
    yield _fading(LATELY, stamp.lately, arm, lately)
    if learnt:
        yield _fading(f"{LEARNT}-{stamp.half_life}", stamp.learnt, arm, learnt)


_VERDICT_MEASURES = ("answered", "refused", "failed", "answered_judged", "answered_quality")


def _fading(memory: str, clock: float, arm: str, measures: Mapping[str, float]) -> Filed:
    epoch, half_lives = divmod(clock, EPOCH)
    weight = 2**half_lives
    weighted = {name: weight * value for name, value in measures.items()}
    return f"{memory}:{epoch:.0f}", arm, weighted | {"weight": weight}


def _means(series: str, terms: Sequence[float], targets: Mapping[str, float]) -> dict[str, float]:
    found = {f"{series}:0.{column}": term for column, term in enumerate(terms)}
    return found | {f"{series}:{target}.0": value for target, value in targets.items()}


def _moments(series: str, terms: Sequence[float], targets: Mapping[str, float]) -> dict[str, float]:
    products = (left * right for row, left in enumerate(terms) for right in terms[row:])
    found = dict(zip(term_names(series, len(terms)), products, strict=True))
    for target, value in targets.items():
        names = target_names(series, target, len(terms))
        found |= {name: value * term for name, term in zip(names, terms, strict=True)}
    return found


def _proof(record: Record, baseline: str) -> dict[str, float]:
    """A request that got the baseline stands for `1 / probability` of them."""
    assert record.outcome
    served = record.decision.action.arm == baseline
    stands_for = served / record.decision.probability
    contrast = (1 - stands_for) ** 2
    observed = {"tokens": float(record.outcome.tokens)}
    if record.outcome.failed:
        observed["failed"] = 0.0
    elif record.quality is not None:
        observed[kind_of(record.outcome)] = record.quality
    found = {kind_of(record.outcome): 1.0}
    for series, value in observed.items():
        found |= {
            f"{series}:count": 1.0,
            f"{series}:sum": value,
            f"{series}:served": served,
            f"{series}:baseline_count": stands_for,
            f"{series}:baseline_sum": stands_for * value,
            f"{series}:contrast": contrast,
            f"{series}:contrast_sum": contrast * value,
            f"{series}:contrast_squares": contrast * value**2,
        }
    return found

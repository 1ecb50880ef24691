"""Sentence packing: keep the few sentences that the answer is likely to be in."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from policies.actions import Packing
from services.retrieval.entries import Piece
from services.retrieval.passages import Context, Hit

_RULES: dict[Packing, tuple[float, int]] = {
    "tight": (0.25, 6),
    "medium": (0.3, 8),
    "loose": (0.4, 10),
}


class Candidate(NamedTuple):
    rank: int
    piece: Piece
    coverage: float
    chance: float


def coverage(rarities: Mapping[str, float], found: Sequence[str] | set[str]) -> float:
    """The share of the question's terms that were found, rare terms counting for more."""
    matched = sum(rarity for term, rarity in rarities.items() if term in found)
    return matched / sum(rarities.values()) if matched else 0.0


def weigh(question: str, rarities: Mapping[str, float], hits: Sequence[Hit]) -> list[Candidate]:
    covered = [
        (rank, piece, coverage(rarities, piece.terms))
        for rank, hit in enumerate(hits)
        for piece in hit.entry.pieces
    ]
    best = max((share for _, _, share in covered), default=0) or 1
    top = max(hits[0].score, 1e-6)
    return [
        Candidate(rank, piece, share, hits[rank].score / top + share / best / 2)
        for rank, piece, share in covered
    ]


def pack(hits: Sequence[Hit], candidates: Sequence[Candidate], packing: Packing) -> Context:
    margin, most = _RULES[packing]
    ranked = sorted(candidates, key=lambda candidate: -candidate.chance)
    kept = [c for c in ranked[:most] if c.chance >= ranked[0].chance - margin]
    kept.sort(key=lambda candidate: (candidate.rank, candidate.piece.start))
    return Context.of(
        [
            [hits[rank].quote(c.piece) for c in group]
            for rank, group in groupby(kept, key=lambda candidate: candidate.rank)
        ]
    )

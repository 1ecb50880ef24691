"""BM25 over chunks."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path

import bm25s
import numpy as np
from numpy.typing import NDArray

# Chunks with no terms at all would make the mean length zero.
_PLACEHOLDER = "_"


def write_lexical(folder: Path, chunks: Iterable[Sequence[str]]) -> None:
    vocabulary: dict[str, int] = defaultdict(count().__next__)
    ids = [[vocabulary[term] for term in found or [_PLACEHOLDER]] for found in chunks]
    model = bm25s.BM25(k1=0.9, b=0.6)
    model.index((ids, dict(vocabulary)), create_empty_token=False, show_progress=False)
    model.save(folder, show_progress=False)


class LexicalSearch:
    def __init__(self, folder: Path) -> None:
        self._model = bm25s.BM25.load(folder, mmap=True, show_progress=False)
        # Plain views of the mapped files: slicing a memmap costs several times more.
        arrays = self._model.scores
        arrays.update({name: np.asarray(arrays[name]) for name in ("data", "indices", "indptr")})

    def scores(self, terms: list[str]) -> NDArray[np.float32]:
        """One for every chunk."""
        ids = self._model.get_tokens_ids(terms)
        if not ids:
            return np.zeros(self._model.scores["num_docs"], np.float32)
        scores: NDArray[np.float32] = self._model.get_scores_from_ids(ids)
        return scores

    def rarity(self, term: str) -> float:
        """The inverse document frequency, which is highest for a term that no chunk has."""
        bounds, total = self._model.scores["indptr"], self._model.scores["num_docs"]
        column = self._model.vocab_dict.get(term)
        holders = 0 if column is None else int(bounds[column + 1] - bounds[column])
        return float(np.log1p((total - holders + 0.5) / (holders + 0.5)))

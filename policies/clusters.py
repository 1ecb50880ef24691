"""Which cluster a new question belongs to."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

VOTERS = 3


@dataclass(frozen=True)
class Neighbours:
    """The questions that were clustered."""

    vectors: NDArray[np.float32]
    """One unit vector a row."""
    labels: NDArray[np.intp]
    reach: float
    """A question whose cosine with each of them is below this belongs to no cluster."""

    def cluster(self, embedding: NDArray[np.float32]) -> int | None:
        """By a vote of the nearest questions, each weighted by its cosine."""
        cosines = self.vectors @ embedding
        nearest = np.argsort(-cosines, kind="stable")[:VOTERS]
        if cosines[nearest[0]] < self.reach:
            return None
        return int(np.bincount(self.labels[nearest], cosines[nearest].clip(1e-9)).argmax())

"""The best random mix of options under bounds that may not all be met."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_TOLERANCE = 1e-9
_MOST_PIVOTS = 100
_URGENCY = 100.0


class Compromise(NamedTuple):
    shares: Floats
    excess: Floats
    """By how much each bound is missed."""
    prices: Floats
    """What a unit of each burden costs in gain. It is steep for those behind a missed bound."""


def compromise(gains: Floats, burdens: Floats, bounds: Floats) -> Compromise:
    """Comes as near as it can to each bound in turn, and then gains the most.

    `burdens` has a row for each bound and a column for each option. This is the simplex method
    with an objective for each step. It runs between requests, where scipy's solver would take
    over ten times as long for each step.
    """
    count, options = burdens.shape
    scale = np.abs(burdens).max(axis=1, initial=1e-30)
    rows, slacks = np.arange(count), options + count
    # Columns: the options, excesses, slacks, and the right side. Rows: the bounds, the shares'
    # sum, then the objectives. It starts with everything on the first option.
    table = np.zeros((2 * count + 2, slacks + count + 1))
    table[:count, :options] = (burdens - burdens[:, :1]) / scale[:, None]
    table[:count, -1] = (bounds - burdens[:, 0]) / scale
    table[rows, options + rows], table[rows, slacks + rows] = -1, 1
    table[count, :options] = table[count, -1] = 1
    table[count + 1 + rows, options + rows] = 1
    table[-1, :options] = gains[0] - gains
    missed = rows[table[:count, -1] < 0]
    table[missed] *= -1
    table[count + 1 + missed] -= table[missed]
    basis = np.append(slacks + rows, 0)
    basis[missed] -= count

    barred = np.zeros(slacks + count)
    for costs in table[count + 1 :, :-1]:
        for _ in range(_MOST_PIVOTS):
            entering = int((costs + barred).argmin())
            if costs[entering] > -_TOLERANCE:
                break
            basis[_pivot(table, count + 1, entering)] = entering
        barred[costs > _TOLERANCE] = np.inf

    values = np.zeros(slacks + count)
    values[basis] = table[: count + 1, -1]
    values[values < _TOLERANCE] = 0
    shares, excess = values[:options], values[options:slacks]
    prices = np.append(_URGENCY * (excess > 0), 1) @ table[count + 1 :, slacks:-1]
    return Compromise(shares / shares.sum(), excess * scale, np.maximum(prices, 0) / scale)


def _pivot(table: Floats, constraints: int, entering: int) -> int:
    column = table[:, entering].copy()
    steps = zip(table[:constraints, -1].tolist(), column[:constraints].tolist(), strict=True)
    _, leaving = min((room / step, n) for n, (room, step) in enumerate(steps) if step > 1e-12)
    row = table[leaving] / column[leaving]
    table -= column[:, None] * row
    table[leaving] = row
    return leaving

"""The inner loops of the objectives in `concave`.

Each takes the fields of a `Block` as its first four arguments, as in `kernels`, but here a row
holds one item's entries for all records.
"""

import math

from numpy import float64, uint64

from flwr_fsm.arrays import Array
from flwr_fsm.objectives.kernels.compiled import kernel, reordering_kernel

SQRT, LOG, CAPPED, CHANCE = range(4)
"""How an entry adds to a record's worth."""


@kernel
def absorb(
    data: Array, starts: Array, columns: Array | None, rows: Array, rule: int, summary: Array
) -> None:
    """Add these items' entries to each record's summary: their sum, or the chance of a hit."""
    for row in rows:
        start = uint64(starts[row])
        for p in range(uint64(starts[row + 1]) - start):
            i = p if columns is None else uint64(columns[start + p])
            summary[i] += float64(data[start + p]) * (1 - summary[i] if rule == CHANCE else 1.0)


@reordering_kernel
def sum_increases(
    data: Array,
    starts: Array,
    columns: Array | None,
    rows: Array,
    rule: int,
    weights: Array,
    summary: Array,
    levels: Array,
    out: Array,
) -> None:
    """Set `out[r]` to the gain of item `rows[r]`.

    A record's level is what it may still gain, or under SQRT and LOG its worth so far.
    """
    for r in range(len(rows)):
        start, total = uint64(starts[rows[r]]), 0.0
        for p in range(uint64(starts[rows[r] + 1]) - start):
            i = p if columns is None else uint64(columns[start + p])
            entry = float64(data[start + p])
            if rule == SQRT:
                increase = math.sqrt(summary[i] + entry) - levels[i]
            elif rule == LOG:
                increase = math.log1p(entry / (1 + summary[i]))
            elif rule == CAPPED:
                increase = entry if entry < levels[i] else levels[i]
            else:
                increase = entry * levels[i]
            total += weights[i] * increase
        out[r] = total

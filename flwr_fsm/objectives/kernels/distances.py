"""The loop that compares records with items.

BLAS would round a product differently with the shape of the block and the number of threads. Here
an entry has the same bits wherever it is computed, which exact gains need.
"""

from typing import Any

from numpy import float32

from flwr_fsm.arrays import Array
from flwr_fsm.objectives.kernels.compiled import kernel
from flwr_fsm.objectives.kernels.lanes import (
    LANES,
    absolute,
    add,
    load,
    multiply_add,
    splat,
    store,
    subtract,
)

COSINE, EUCLIDEAN, MANHATTAN = range(3)

GROUP = 24
"""Records that pass over the items together, six at a time."""


@kernel
def compare(
    features: Array,
    rows: Array,
    centre: Array,
    factors: Array,
    panels: Array,
    metric: int,
    scaled: Array,
    sums: Array,
    out: Array,
) -> None:
    """Set `out` to the cosine within [0, 1], or to minus the squared or the Manhattan distance.

    Record i is `(features[i] − centre) · factors[i]`. `panels[p, k]` holds feature k of LANES
    items. `scaled` (GROUP × features) and `sums` (GROUP × LANES · panels) are scratch space.
    """
    width, stride = features.shape[1], sums.shape[1]
    for first in range(0, len(rows), GROUP):
        size = GROUP if first + GROUP < len(rows) else len(rows) - first
        for r in range(size):
            i = rows[first + r]
            factor = factors[i]
            for k in range(width):
                scaled[r, k] = (features[i, k] - centre[k]) * factor
        for p in range(len(panels)):
            for r in range(0, size, 6):
                s0 = s1 = s2 = s3 = s4 = s5 = splat(float32(0))
                for k in range(width):
                    items = load(panels, (p * width + k) * LANES)
                    s0 = _accumulate(metric, s0, items, scaled[r, k])
                    s1 = _accumulate(metric, s1, items, scaled[r + 1, k])
                    s2 = _accumulate(metric, s2, items, scaled[r + 2, k])
                    s3 = _accumulate(metric, s3, items, scaled[r + 3, k])
                    s4 = _accumulate(metric, s4, items, scaled[r + 4, k])
                    s5 = _accumulate(metric, s5, items, scaled[r + 5, k])
                at = r * stride + p * LANES
                store(sums, at, s0)
                store(sums, at + stride, s1)
                store(sums, at + 2 * stride, s2)
                store(sums, at + 3 * stride, s3)
                store(sums, at + 4 * stride, s4)
                store(sums, at + 5 * stride, s5)
        for r in range(size):
            for e in range(out.shape[1]):
                entry = sums[r, e]
                if metric == COSINE:
                    entry = entry if entry > float32(0) else float32(0)
                    entry = entry if entry < float32(1) else float32(1)
                out[first + r, e] = entry if metric == COSINE else -entry


@kernel
def _accumulate(metric: int, total: Any, items: Any, feature: Any) -> Any:
    if metric == COSINE:
        return multiply_add(items, splat(feature), total)
    gap = subtract(items, splat(feature))
    return multiply_add(gap, gap, total) if metric == EUCLIDEAN else add(absolute(gap), total)

"""Facility location's inner loops over a records × items matrix.

Each takes the fields of a `Block` as its first four arguments. `columns` is None for a dense
block; Numba drops the branches that this rules out, so one loop serves both layouts. Unsigned
indices spare the test for negative ones, which would keep a loop from being vectorised.
"""

from numpy import float32, float64, uint64

from flwr_fsm.arrays import Array
from flwr_fsm.objectives.kernels.compiled import kernel
from flwr_fsm.objectives.kernels.lanes import (
    LANES,
    load,
    load_first,
    maximum,
    minimum,
    multiply_add,
    prefetch,
    splat,
    splat_column,
    store,
    subtract,
    sum_of_maxima,
)

NUM_SAMPLES = 10
"""How many random sets one sampled gradient averages."""

_splat_samples = splat_column(NUM_SAMPLES)

_FLUSH = 128
"""How many records are summed in float32 before the sums move to float64."""


@kernel
def gather(
    data: Array, starts: Array, columns: Array | None, rows: Array, items: Array, out: Array
) -> None:
    """Set `out[c, r]` to the entry of `rows[r]` for `items[c]`. The items are in rising order."""
    for r in range(len(rows)):
        start = starts[rows[r]]
        if columns is None:
            for c in range(len(items)):
                out[c, r] = data[uint64(start + items[c])]
        else:
            stop = starts[rows[r] + 1]
            for c in range(len(items)):
                span = stop - start
                while span > 0:  # a binary search with no branch to mispredict
                    half = span >> 1
                    start += (span - half) * (columns[uint64(start + half)] < items[c])
                    span = half
                out[c, r] = data[start] if start < stop and columns[start] == items[c] else 0


@kernel
def move_gains(
    data: Array,
    starts: Array,
    columns: Array | None,
    rows: Array,
    records: Array,
    weights: Array,
    old: Array,
    new: Array,
    bound: float,
    out: Array,
) -> None:
    """Add to `out` how each gain changes as the records' best similarities go from old to new.

    `bound` is a power of two that no gain exceeds. Adding it rounds every term to one grid, on
    which float64 sums are exact. So a gain depends neither on the path by which a selection was
    reached, nor on how the records are split into blocks or threads.
    """
    for r in range(len(rows)):
        i = records[r]
        weight = float64(weights[i])
        low, high, sign = (old[i], new[i], -1.0) if old[i] < new[i] else (new[i], old[i], 1.0)
        base = weight * float64(low) + bound
        if r + 2 < len(rows):  # the rows are scattered, so the CPU cannot guess the next
            ahead = starts[rows[r + 2]]
            for line in range(0, 512, LANES):
                prefetch(data, ahead + line)
        start = uint64(starts[rows[r]])
        for p in range(uint64(starts[rows[r] + 1]) - start):
            entry = data[start + p]
            entry = entry if entry > low else low
            entry = entry if entry < high else high
            change = (weight * float64(entry) + bound) - base
            out[p if columns is None else uint64(columns[start + p])] += sign * change


@kernel
def take_best(
    data: Array,
    starts: Array,
    columns: Array | None,
    rows: Array,
    weights: Array,
    bound: float,
    priority: Array,
    best: Array,
    gains: Array,
    chosen: Array,
    scratch: Array,
    moved: Array,
) -> None:
    """Fill `chosen` by greedy, and keep the records' `best` and the items' `gains` up to date.

    An item whose gain is below 0 is barred, and ties go to the lowest `priority`. `scratch` is one
    row and `moved` two, each as long as `rows`.
    """
    for place in range(len(chosen)):
        item, highest = 0, -1.0
        for e in range(len(gains)):
            if gains[e] >= highest and (gains[e] > highest or priority[e] < priority[item]):
                item, highest = e, gains[e]
        chosen[place], gains[item] = item, -2 * bound - 1
        gather(data, starts, columns, rows, chosen[place : place + 1], scratch)
        entries, count = scratch[0], 0
        for i in range(len(rows)):
            moved[0, count], moved[1, count] = rows[i], i
            count += entries[i] > best[i]
        these, records = moved[0, :count], moved[1, :count]
        move_gains(data, starts, columns, these, records, weights, best, entries, bound, gains)
        for i in records:
            best[i] = entries[i]


@kernel
def sum_differences(
    data: Array,
    starts: Array,
    columns: Array | None,
    rows: Array,
    weights: Array,
    baseline: Array,
    items: Array,
    members: Array,
    edges: Array,
    work: Array,
    partial: Array,
    out: Array,
) -> None:
    """Add Σ f(S + e) − f(S − e) over NUM_SAMPLES sets S to `out`, reading the block once.

    Outside S, an item adds its excess over a record's best in S. Inside, it adds its excess over
    the second best. Set k is `items[members[edges[k] : edges[k + 1]]]`. `weights` and `baseline`
    start at the block's first record. Two arrays of zeros are scratch space: `work` of
    (2 · items + NUM_SAMPLES) × LANES, and `partial`, LANES longer than `out`.
    """
    zero = splat(float32(0))
    inside, bests = len(items), 2 * len(items)  # where these start in `work`, after the entries
    for first in range(0, len(rows), LANES):
        stop = first + LANES if first + LANES < len(rows) else len(rows)
        gather(data, starts, columns, rows[first:stop], items, work)
        weight = load_first(weights, first, stop - first)
        for k in range(NUM_SAMPLES):
            best = second = load_first(baseline, first, stop - first)
            for m in range(edges[k], edges[k + 1]):
                entry = load(work, members[m] * LANES)
                second = maximum(second, minimum(best, entry))
                best = maximum(best, entry)
            store(work, (bests + k) * LANES, best)
            for m in range(edges[k], edges[k + 1]):
                excess = maximum(subtract(load(work, members[m] * LANES), second), zero)
                at = (inside + members[m]) * LANES
                store(work, at, multiply_add(weight, excess, load(work, at)))
        for r in range(first, stop):
            start = starts[rows[r]]
            length = starts[rows[r] + 1] - start
            levels = _splat_samples(work, bests * LANES + r - first)
            base = sum_of_maxima(zero, levels)
            weight = splat(weights[r])
            for p in range(0, length, LANES):
                prefetch(data, start + p + LANES * length)
                at = start + p
                entry = load(data, at) if p + LANES <= length else load_first(data, at, length - p)
                total = sum_of_maxima(entry, levels)
                store(partial, p, multiply_add(weight, subtract(total, base), load(partial, p)))
            if columns is not None:
                for p in range(length):
                    out[columns[start + p]] += partial[p]
                    partial[p] = 0
        if stop % _FLUSH == 0 or stop == len(rows):
            if columns is None:
                for e in range(len(out)):
                    out[e] += partial[e]
                    partial[e] = 0
            for c in range(len(items)):
                total_inside = 0.0
                for r in range(LANES):
                    total_inside += work[inside + c, r]
                out[items[c]] += total_inside
                store(work, (inside + c) * LANES, zero)


@kernel
def sum_exact_gradient(
    data: Array,
    starts: Array,
    columns: Array | None,
    rows: Array,
    weights: Array,
    baseline: Array,
    order: Array,
    absent: Array,
    below: Array,
    out: Array,
) -> None:
    """Add each item's expected excess over the best of the others to `out`.

    That is the chance that no higher item is present, times the expected drop to the next present
    one below. `order` lists each row's positions by rising entry, one row after another. `absent`
    is 1 − x, and `below` is scratch space of that length.
    """
    for r in range(len(rows)):
        start = starts[rows[r]]
        length, first = starts[rows[r] + 1] - start, start - starts[rows[0]]
        level, drop = float64(baseline[r]), 0.0
        for k in range(length):
            p = order[uint64(first + k)]
            entry = float64(data[uint64(start + p)])
            if entry > level:
                drop += entry - level
                level = entry
            below[uint64(k)] = drop
            drop *= absent[p if columns is None else columns[start + p]]
        chance = float64(weights[r])
        for k in range(length - 1, -1, -1):
            p = order[uint64(first + k)]
            item = p if columns is None else columns[start + p]
            out[item] += chance * below[uint64(k)]
            chance *= absent[item]

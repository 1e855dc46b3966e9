"""Facility location's loops over each record's few best items."""

from numpy import float32, float64, int32, uint64

from flwr_fsm.arrays import Array
from flwr_fsm.objectives.kernels.compiled import kernel
from flwr_fsm.objectives.kernels.lanes import prefetch

_LINE, _NEAR = 16, 32
"""The entries in a cache line. A row is fetched whole if at least one entry in `_NEAR` is read."""


@kernel
def nearest(
    data: Array, starts: Array, columns: Array | None, rows: Array, items: Array, highest: Array
) -> None:
    """Set each row's highest entry, and the first item that has it. Both start as zeros."""
    bits = data.view(int32)  # Entries of 0 or more are ordered as their bits are.
    for r in range(len(rows)):
        start, peak = uint64(starts[rows[r]]), int32(0)
        length = uint64(starts[rows[r] + 1]) - start
        for p in range(length):
            peak = max(peak, bits[start + p])
        for p in range(length):
            if bits[start + p] == peak:
                items[r] = p if columns is None else columns[start + p]
                highest[r] = data[start + p]
                break


@kernel
def best_few(
    data: Array,
    starts: Array,
    columns: Array | None,
    rows: Array,
    eligible: Array,
    items: Array,
    entries: Array,
) -> None:
    """Set each row of `entries`, which start at −1, to its highest among the `eligible` items."""
    last = items.shape[1] - 1
    for r in range(len(rows)):
        start, lowest = uint64(starts[rows[r]]), float32(-1)
        for p in range(uint64(starts[rows[r] + 1]) - start):
            item, entry = p if columns is None else uint64(columns[start + p]), data[start + p]
            if entry > lowest and eligible[item]:
                place = last
                while place and entries[r, place - 1] < entry:
                    items[r, place], entries[r, place] = items[r, place - 1], entries[r, place - 1]
                    place -= 1
                items[r, place], entries[r, place] = item, entry
                lowest = entries[r, last]


@kernel
def sum_overlaps(
    data: Array,
    starts: Array,
    columns: Array | None,
    rows: Array,
    weights: Array,
    baseline: Array,
    members: Array,
    places: Array,
    listed: Array,
    work: Array,
    active: Array,
    losses: Array,
    pairs: Array,
) -> None:
    """Add the records' share of `Margins` to `losses`, by item, and to `pairs`.

    `places[e]` is item e's place in the shortlist `listed`, or −1. In that list the selection's
    `members` come first. `work`, one zero for each item, and `active` are scratch space.
    """
    size, inside = len(listed), 0
    for item in members:
        inside += places[item] >= 0
    for r in range(len(rows)):
        start, stop = starts[rows[r]], starts[rows[r] + 1]
        if columns is None:
            row = data[start:stop]
            if r + 2 < len(rows) and stop - start < _NEAR * size:
                for line in range(0, stop - start, _LINE):
                    prefetch(data, starts[rows[r + 2]] + line)
        else:
            for p in range(start, stop):
                work[columns[p]] = data[p]
        first = second = third = baseline[r]
        leader = follower = -1
        for item in members:  # Written without branches, which would often be mispredicted.
            entry = row[uint64(item)] if columns is None else work[item]
            above_first, above_second = entry > first, entry > second
            follower = leader if above_first else item if above_second else follower
            leader = item if above_first else leader
            third = second if above_second else entry if entry > third else third
            second = first if above_first else entry if above_second else second
            first = entry if above_first else first
        weight, home = float64(weights[r]), -1
        if leader >= 0:
            losses[leader] += weight * (float64(first) - second)
            home = places[leader]
        if home >= 0 and follower >= 0 and places[follower] >= 0:
            low, high = min(home, places[follower]), max(home, places[follower])
            pairs[_row_start(low, size) + high] += weight * (float64(second) - third)
        count, floor = 0, second if home >= 0 else first
        for place in range(inside, size):
            item = uint64(listed[uint64(place)])
            active[uint64(count)] = place
            count += (row[item] if columns is None else work[item]) > floor
        better = 0
        for a in range(count):
            place = active[a]
            entry = row[uint64(listed[place])] if columns is None else work[listed[place]]
            if home >= 0:
                pairs[_row_start(home, size) + place] += weight * (
                    float64(min(entry, first)) - floor
                )
            active[better] = place
            better += entry > first
        for a in range(better):
            item, at = listed[active[a]], _row_start(active[a], size)
            entry = row[uint64(item)] if columns is None else work[item]
            for b in range(a + 1, better):
                other = uint64(listed[uint64(active[uint64(b)])])
                shared = min(entry, row[other] if columns is None else work[other])
                pairs[uint64(at + active[uint64(b)])] += weight * (float64(shared) - first)
        if columns is not None:
            for p in range(start, stop):
                work[columns[p]] = float32(0)


@kernel
def _row_start(place: int, size: int) -> int:
    """Return where the pair of `place` and a later place b lies, less b."""
    return place * (2 * size - place - 3) // 2 - 1

"""One round of gradients: 60 clients × 1,000 records, 500 items, on one thread.

The similarities are uniform random numbers. The fractional solution has 150 items, and has come
part of the way to a rank of 10. Plain NumPy sums `maximum(similarity - best, 0)` for each of the
ten sets. Tuned NumPy saves a pass and the temporary array.
"""

import numpy as np

from benchmarks.harness import best_times, costs, faster, threads
from flwr_fsm.objectives import FacilityLocation

CLIENTS, RECORDS, ITEMS, RANK, SETS = 60, 1000, 500, 10, 10
SUPPORT = 150


def plain(similarity, best, scratch):
    """Every item's gain, as one would first write it."""
    return np.maximum(similarity - best, 0).sum(axis=0)


def tuned(similarity, best, scratch):
    """The same with one pass fewer, and no temporary array."""
    return np.maximum(similarity, best, out=scratch).sum(axis=0) - best.sum()


def numpy_gradient(gains, similarity, x, rng):
    """The mean of f(S + e) − f(S − e) over ten sets."""
    support = np.flatnonzero(x)
    total, scratch = np.zeros(len(x)), np.empty_like(similarity)
    for flags in rng.random((SETS, len(support))) < x[support]:
        members = support[flags]
        entries = similarity[:, members]
        ranked = np.sort(np.pad(entries, ((0, 0), (2, 0))), axis=1)
        best, second = ranked[:, -1:], ranked[:, -2:-1]
        differences = gains(similarity, best, scratch)
        differences[members] = np.maximum(entries - second, 0).sum(axis=0)
        total += differences
    return total / SETS


def run():
    rng = np.random.default_rng(0)
    matrices = [rng.random((RECORDS, ITEMS), dtype=np.float32) for _ in range(CLIENTS)]
    objectives = [FacilityLocation(matrix) for matrix in matrices]
    direction = np.zeros(ITEMS)
    direction[rng.choice(ITEMS, SUPPORT, replace=False)] = RANK * rng.dirichlet(np.ones(SUPPORT))

    for progress in (0.1, 0.5, 1.0):
        x = np.minimum(progress * direction, 1)
        np.testing.assert_allclose(
            objectives[0].gradient(x, np.random.default_rng(0)),
            numpy_gradient(plain, matrices[0], x, np.random.default_rng(0)),
            atol=0.01,
        )
        with threads(1):
            slow, fast, ours, exact, read = best_times(
                lambda x=x: [numpy_gradient(plain, matrix, x, rng) for matrix in matrices],
                lambda x=x: [numpy_gradient(tuned, matrix, x, rng) for matrix in matrices],
                lambda x=x: [objective.gradient(x, rng) for objective in objectives],
                lambda x=x: [objective.exact_gradient(x) for objective in objectives],
                lambda: [matrix.max() for matrix in matrices],
                repeats=5,
            )
        yield faster(f"Sampled, {progress:.0%} of the way", ours, "plain NumPy", slow, target=10)
    yield faster("The same", ours, "tuned NumPy", fast)
    yield costs("The same", ours, "one read of the matrices", read)
    yield costs("Exact, by the closed form", exact, "sampled", ours)

"""One round of sampled gradients at the paper's size, beside vectorised NumPy, on one thread.

python benchmarks/gradient.py
"""

import os
import time

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import numpy as np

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


def milliseconds(work):
    start = time.process_time()
    work()
    return 1e3 * (time.process_time() - start)


def main():
    rng = np.random.default_rng(0)
    matrices = [rng.random((RECORDS, ITEMS), dtype=np.float32) for _ in range(CLIENTS)]
    objectives = [FacilityLocation(matrix) for matrix in matrices]
    direction = np.zeros(ITEMS)
    direction[rng.choice(ITEMS, SUPPORT, replace=False)] = RANK * rng.dirichlet(np.ones(SUPPORT))

    print(f"ms a round: {CLIENTS} clients × {RECORDS:,} records, {ITEMS} items; best of 7")
    print("round  sampled     plain NumPy     tuned NumPy   exact  one read")
    for progress in (0.1, 0.5, 1.0):
        x = np.minimum(progress * direction, 1)
        np.testing.assert_allclose(
            objectives[0].gradient(x, np.random.default_rng(0)),
            numpy_gradient(plain, matrices[0], x, np.random.default_rng(0)),
            atol=0.01,
        )
        contenders = (
            lambda x=x: [numpy_gradient(plain, matrix, x, rng) for matrix in matrices],
            lambda x=x: [numpy_gradient(tuned, matrix, x, rng) for matrix in matrices],
            lambda x=x: [objective.gradient(x, rng) for objective in objectives],
            lambda x=x: [objective.exact_gradient(x) for objective in objectives],
            lambda: [matrix.max() for matrix in matrices],
        )
        times = [[milliseconds(work) for work in contenders] for _ in range(7)]
        slow, fast, ours, exact, read = np.min(times, axis=0)
        print(
            f"{100 * progress:5.0f}{ours:9.1f}{slow:8.0f} ({slow / ours:4.1f}×)"
            f"{fast:8.0f} ({fast / ours:4.1f}×){exact:8.0f}{read:10.1f}"
        )


if __name__ == "__main__":
    main()

"""A whole run on the local engine, messages included, on one thread.

The paper's size: 60 clients × 1,000 records, 500 items, a rank of 10 and 100 rounds.
"""

import numpy as np

from benchmarks.gradient import CLIENTS, ITEMS, RANK, RECORDS, numpy_gradient, tuned
from benchmarks.harness import Row, best_times, duration, faster, peak_megabytes, threads
from flwr_fsm import FacilityLocation, FedCG, HonestClient, RobustFSM, simulate
from flwr_fsm.clients import SelectionClient

ROUNDS = 100


class Idle(SelectionClient):
    def ballot(self, request, rng):
        return np.arange(RANK)


def numpy_fedcg(matrices):
    rng, x = np.random.default_rng(0), np.zeros(ITEMS)
    for _ in range(ROUNDS):
        gradients = [numpy_gradient(tuned, matrix, x, rng) for matrix in matrices]
        ballots = [np.argpartition(-gradient, RANK)[:RANK] for gradient in gradients]
        x += np.bincount(np.concatenate(ballots), minlength=ITEMS) / (CLIENTS * ROUNDS)
    return np.argsort(-x)[:RANK]


def robustfsm(matrices):
    clients = [HonestClient(FacilityLocation(matrix)) for matrix in matrices]
    return simulate(RobustFSM(ITEMS, RANK, rounds=ROUNDS), clients)


def run():
    rng = np.random.default_rng(0)
    matrices = [rng.random((RECORDS, ITEMS), dtype=np.float32) for _ in range(CLIENTS)]
    with threads(1):
        (ours,) = best_times(lambda: robustfsm(matrices))
        peak = peak_megabytes()
        (theirs,) = best_times(lambda: numpy_fedcg(matrices), repeats=1)
        (idle,) = best_times(lambda: simulate(FedCG(ITEMS, RANK), [Idle(ITEMS)] * CLIENTS))
    yield faster("RobustFSM", ours, "NumPy FedCG, no Flower", theirs, target=5)
    held = sum(matrix.nbytes for matrix in matrices) / 1e6
    limit = 2 * held + 300
    baseline = f"similarities: {held:.0f} MB"
    yield Row("Its peak memory", f"{peak:.0f} MB", baseline, "", f"< {limit:.0f} MB", peak < limit)
    yield Row("A request and its reply, with idle clients", duration(idle / (CLIENTS * ROUNDS)))

"""A whole RobustFSM run at the paper's size, messages included, beside a bare NumPy FedCG loop.

python benchmarks/whole_run.py
"""

import resource
import sys
import time

from gradient import CLIENTS, ITEMS, RANK, RECORDS, np, numpy_gradient

from flwr_fsm import FacilityLocation, FedCG, HonestClient, RobustFSM, simulate
from flwr_fsm.clients import SelectionClient

ROUNDS = 100


class Idle(SelectionClient):
    def ballot(self, request, rng):
        return np.arange(RANK)


def numpy_fedcg(matrices):
    rng, x = np.random.default_rng(0), np.zeros(ITEMS)
    for _ in range(ROUNDS):
        ballots = [np.argpartition(-numpy_gradient(m, x, rng), RANK)[:RANK] for m in matrices]
        x += np.bincount(np.concatenate(ballots), minlength=ITEMS) / (CLIENTS * ROUNDS)
    return np.argsort(-x)[:RANK]


def robustfsm(matrices, rounds=ROUNDS):
    clients = [HonestClient(FacilityLocation(matrix)) for matrix in matrices]
    return simulate(RobustFSM(ITEMS, RANK, rounds=rounds), clients)


def seconds(work, repeats):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def main():
    rng = np.random.default_rng(0)
    matrices = [rng.random((RECORDS, ITEMS), dtype=np.float32) for _ in range(CLIENTS)]
    robustfsm(matrices, rounds=2)  # Compiles the kernels.
    ours = seconds(lambda: robustfsm(matrices), 3)
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6
    held = sum(matrix.nbytes for matrix in matrices) / 1e6
    plain = seconds(lambda: numpy_fedcg(matrices), 2)
    idle = seconds(lambda: simulate(FedCG(ITEMS, RANK), [Idle(ITEMS)] * CLIENTS), 3)

    print(f"{CLIENTS} clients × {RECORDS:,} records, {ITEMS} items, {ROUNDS} rounds; one thread")
    print(f"NumPy FedCG, no Flower    {plain:7.2f} s")
    print(f"RobustFSM, local engine   {ours:7.2f} s   {plain / ours:.1f}× faster")
    print(f"peak memory               {peak:7.0f} MB  with {held:.0f} MB of similarities")
    print(f"a request and its reply   {1e3 * idle / (CLIENTS * ROUNDS):7.3f} ms  with idle clients")


if __name__ == "__main__":
    main()

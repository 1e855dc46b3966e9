"""A federated selection in which one site has 1,000,000 records against 5,000 items. Linux only.

    python benchmarks/million.py

The site's matrix would take 20 GB. Afterwards a smaller site, whose matrix fits, answers both ways.
"""

import resource
import time

import numpy as np

from flwr_fsm import FacilityLocation, HonestClient, ProportionalGreedy, simulate
from flwr_fsm.objectives import Metric

ITEMS, FEATURES, RANK = 5_000, 64, 10


class RecordingClient(HonestClient):
    def __init__(self, objective):
        super().__init__(objective)
        self.ballots = []

    def ballot(self, request, rng):
        ballot = super().ballot(request, rng)
        self.ballots.append(ballot.tolist())
        return ballot


def main():
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((30, FEATURES), dtype=np.float32)

    def draw(count):
        return rng.choice(centres, count) + rng.standard_normal((count, FEATURES), dtype=np.float32)

    metric = Metric(draw(ITEMS))
    others = [HonestClient(metric.objective(draw(500))) for _ in range(2)]

    def run(label, objective):
        site, start = RecordingClient(objective), time.perf_counter()
        simulate(ProportionalGreedy(ITEMS, RANK), [site, *others])
        seconds = time.perf_counter() - start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(f"{label:<30}{len(site.ballots):8}{seconds:9.1f}{peak:17.2f}")
        return site.ballots

    print(f"{'':<30}{'ballots':>8}{'seconds':>9}{'peak so far, GB':>17}")
    run("1,000,000 records, by blocks", metric.objective(draw(1_000_000)))
    records = draw(30_000)
    by_blocks = run("30,000 records, by blocks", metric.objective(records))
    in_memory = run("30,000 records, in memory", FacilityLocation(metric.similarity(records)))
    print("same ballots:", by_blocks == in_memory)


if __name__ == "__main__":
    main()

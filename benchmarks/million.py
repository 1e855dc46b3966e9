"""One site with 1,000,000 records against 5,000 items, on all cores.

ProportionalGreedy at rank 10, with two small sites beside it. The features have 64 dimensions.
"""

import time

from benchmarks.harness import Row, duration, peak_megabytes
from benchmarks.mixture import draw
from flwr_fsm import HonestClient, ProportionalGreedy, simulate
from flwr_fsm.objectives import Metric

RECORDS, ITEMS, RANK = 1_000_000, 5_000, 10


class RecordingClient(HonestClient):
    def __init__(self, objective):
        super().__init__(objective)
        self.ballots = []

    def ballot(self, request, rng):
        ballot = super().ballot(request, rng)
        self.ballots.append(ballot.tolist())
        return ballot


def run():
    metric = Metric(draw(ITEMS, seed=0))
    others = [HonestClient(metric.objective(draw(500, seed))) for seed in (1, 2)]

    def ballots(records, **options):
        site = RecordingClient(metric.objective(draw(records, seed=3), **options))
        simulate(ProportionalGreedy(ITEMS, RANK), [site, *others])
        return site.ballots

    start = time.perf_counter()
    rounds = len(ballots(RECORDS))
    yield Row(f"The whole run, {rounds} rounds", duration(time.perf_counter() - start))
    peak, whole = peak_megabytes() / 1e3, 4 * RECORDS * ITEMS / 1e9
    yield Row(
        "Peak memory", f"{peak:.2f} GB", f"the matrix: {whole:.0f} GB", "", "< 4 GB", peak < 4
    )
    same = ballots(20_000, hold=False) == ballots(20_000, hold=True)
    what = "Ballots by blocks, with 20,000 records"
    yield Row(what, "the same" if same else "different", "in memory", "", "the same", same)

"""One site on all cores, and the threads of Ray's actors."""

import os
import time
from unittest.mock import patch

import numpy as np
from flwr.app import Message, MetricRecord, RecordDict

from benchmarks.harness import Row, best_times, faster, threads
from benchmarks.mixture import draw
from flwr_fsm.experiment.engines import run_app
from flwr_fsm.objectives import FacilityLocation, Metric, greedy
from flwr_fsm.objectives.kernels.compiled import num_threads

RECORDS, ITEMS, RANK = 200_000, 500, 10


def threads_on_ray(num_nodes):
    """Return how many threads our kernels would use in each actor's process."""

    def report(message, context):
        figures = MetricRecord({"process": os.getpid(), "threads": num_threads()})
        return Message(RecordDict({"actor": figures}), reply_to=message)

    def ask(grid, nodes):
        replies = grid.send_and_receive([Message(RecordDict(), node, "query") for node in nodes])
        return {r.content["actor"]["process"]: r.content["actor"]["threads"] for r in replies}

    with patch.dict(os.environ):
        os.environ.pop("OMP_NUM_THREADS", None)
        return list(run_app(ask, report, num_nodes, "ray").values())


def run():
    cores = len(os.sched_getaffinity(0))
    metric, records = Metric(draw(ITEMS, seed=0)), draw(RECORDS, seed=1)
    similarity, x = metric.similarity(records), np.full(ITEMS, RANK / ITEMS)
    objective = FacilityLocation(similarity)
    for what, work in {
        "Similarities": lambda: metric.similarity(records),
        "Greedy": lambda: greedy(FacilityLocation(similarity), RANK),
        "Sampled gradient": lambda: objective.gradient(x),
    }.items():
        times = []
        for count in (cores, 1):
            with threads(count):
                times += best_times(work, repeats=5, clock=time.perf_counter)
        yield faster(f"{what}, {RECORDS:,} × {ITEMS}", times[0], "one thread", times[1])

    used = threads_on_ray(4 * cores)
    what = f"Threads in all {len(used)} Ray actors"
    yield Row(what, str(sum(used)), f"cores: {cores}", "", "no more", sum(used) <= cores)

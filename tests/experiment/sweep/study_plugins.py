"""A user's own dataset, strategy and attacks, as a sweep file names them."""

import os
import signal
import time
from pathlib import Path

import numpy as np

from flwr_fsm import FedCG
from flwr_fsm.clients.attacks import Attacker
from flwr_fsm.data.datasets import Dataset


def blobs(data_dir):
    labels = np.arange(80) % 4
    points = (
        np.random.default_rng(0).normal(labels, 0.2) + float(os.environ.get("SHIFT", 0)) * labels
    )

    def similarity(records, items):
        return np.exp(-np.abs(points[records, None] - points[items]))

    images = np.repeat(labels * 60, 16).reshape(80, 4, 4).astype(np.uint8)
    return Dataset(labels, similarity, rank=3, images=images)


def brief(num_items, rank, fraction_train, seed, rounds=4):
    return FedCG(num_items, rank, fraction_train=fraction_train, seed=seed, rounds=rounds)


class FirstItems(Attacker):
    def scores(self, request, rng):
        return -np.arange(self.num_items, dtype=float)


def logged(coalition):
    """Note each start in the file $STARTS, and kill the process at start number $KILL_AT."""
    with (log := Path(os.environ["STARTS"])).open("a") as file:
        file.write(f"{coalition.seed}\n")
    if len(log.read_text().split()) == int(os.environ.get("KILL_AT", 0)):
        os.kill(os.getpid(), signal.SIGKILL)
    return FirstItems.members(coalition)


def located(coalition):
    """Note which Ray node runs the cell, and crash the worker for seed 0."""
    import ray

    if coalition.seed == 0:
        os._exit(1)
    Path(os.environ["NODES"], ray.get_runtime_context().get_node_id()).touch()
    for _ in range(1200):  # Hold this node's only CPU, so that the next cell needs the other.
        if len(list(Path(os.environ["NODES"]).iterdir())) > 1:
            break
        time.sleep(0.1)
    return FirstItems.members(coalition)


class Buggy(Attacker):
    def scores(self, request, rng):
        raise KeyError("<script>alert(1)</script>")


def by_class(labels, clients, rng):
    return np.array_split(np.argsort(labels), clients)


class BuggyAtFirst(FirstItems):
    def scores(self, request, rng):
        return {}["missing"] if request.step < 2 else super().scores(request, rng)

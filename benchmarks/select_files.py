"""`select` from files, beside pandas, scikit-learn and a greedy loop in NumPy.

The baseline pools the records, and `select` runs its default, `FederatedGreedy`, on all cores. Both
read the files. Quality is the gain over a random pick, as a share of the baseline's. A command
starts a new process, so it includes the imports.
"""

import inspect
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import (
    Row,
    best_times,
    call_apart,
    command_time,
    duration,
    faster,
    peak_megabytes,
)

COMMAND = [sys.executable, "-c", "from flwr_fsm.cli.main import main; main()", "select"]
BASELINE = "by hand"
CASES = [  # format, items, sites, records at each, features, rank
    ("csv", 200, 3, 500, 16, 10),
    ("csv", 500, 60, 1_000, 64, 10),
    ("parquet", 500, 60, 1_000, 64, 10),
    ("parquet", 2_000, 8, 2_500, 384, 100),
    ("npy", 5_000, 10, 1_000, 64, 100),
]


def by_hand(catalogue, sites, rank):
    import numpy as np
    import pandas as pd
    from sklearn.metrics.pairwise import cosine_similarity

    def read(path):
        if path.endswith(".npy"):
            return np.load(path)
        frame = pd.read_csv(path) if path.endswith(".csv") else pd.read_parquet(path)
        return frame.drop(columns="id").to_numpy(np.float32)

    similarity = cosine_similarity(np.vstack([read(site) for site in sites]), read(catalogue))
    best, chosen = np.zeros((len(similarity), 1), np.float32), []
    for _ in range(rank):
        chosen.append(int(np.maximum(similarity, best).sum(axis=0).argmax()))
        best = np.maximum(best, similarity[:, chosen[-1:]])
    return chosen, similarity


def write(folder, kind, sizes, width):
    """Write clustered files of these sizes, each with its own mix of the clusters."""
    import pandas as pd

    rng = np.random.default_rng(0)
    centres = rng.standard_normal((30, width), dtype=np.float32)
    paths = [str(folder / f"{number}.{kind}") for number in range(len(sizes))]
    for path, size in zip(paths, sizes, strict=True):
        mix = rng.dirichlet(np.full(30, 100 if path == paths[0] else 0.5))
        rows = rng.choice(centres, size, p=mix) + rng.standard_normal((size, width), np.float32)
        if kind == "npy":
            np.save(path, rows)
            continue
        frame = pd.DataFrame(rows).add_prefix("f").rename(index="r{}".format)
        frame = frame.reset_index(names="id")
        frame.to_parquet(path) if kind == "parquet" else frame.to_csv(path, index=False)
    return paths


def compare(folder, kind, items, sites, records, width, rank):
    from flwr_fsm import select

    catalogue, *paths = write(folder, kind, [items] + sites * [records], width)

    def ours():
        return select(catalogue, paths, rank, metric="cosine", verbose=False).indices

    def value(selection):
        return similarity[:, selection].max(axis=1).clip(0).mean()

    chosen, similarity = by_hand(catalogue, paths, rank)
    rng = np.random.default_rng(0)
    chance = np.mean([value(rng.choice(items, rank, replace=False)) for _ in range(20)])
    quality = (value(ours()) - chance) / (value(chosen) - chance)
    case = f"{kind}, {sites} sites × {records:,} × {width}, {items:,} items, r = {rank}"

    works = ours, lambda: by_hand(catalogue, paths, rank)
    seconds, theirs = best_times(*works, clock=time.perf_counter)
    target = 20 if rank >= 100 else 2 * (theirs > 0.1)
    yield faster(f"{case} (quality {quality:.2f})", seconds, BASELINE, theirs, target)

    script = f"{inspect.getsource(by_hand)}\nby_hand({catalogue!r}, {paths!r}, {rank})"
    theirs = command_time(sys.executable, "-c", script, repeats=2)
    command = [*COMMAND, catalogue, *paths, "--rank", rank, "--metric", "cosine"]
    yield faster("… as a command", command_time(*command, repeats=2), BASELINE, theirs, 2)


def measure(catalogue, *sites):
    from flwr_fsm import select

    start = time.perf_counter()
    select(catalogue, sites, 10, verbose=False)
    return time.perf_counter() - start, peak_megabytes() / 1000


def million(folder):
    seconds, peak = call_apart(measure, *write(folder, "npy", [5_000, 1_000_000, 500, 500], 64))
    what = "npy, a site of 1,000,000 × 64, 5,000 items, r = 10: peak memory"
    return Row(what, f"{peak:.2f} GB", "its matrix: 20 GB", duration(seconds), "< 4 GB", peak < 4)


def run():
    with tempfile.TemporaryDirectory() as folder:
        for case in CASES:
            yield from compare(Path(folder), *case)
        yield million(Path(folder))

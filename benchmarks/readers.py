"""Reading a catalogue of 20,000 items × 64 features, beside the bare call that users would make.

Ours also finds the header, the ids and the features, and checks every number. The spreadsheet has
a tenth of the rows.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import best_times, faster
from benchmarks.mixture import draw
from flwr_fsm import load_catalogue

ROWS = 20_000


def vectors_by_hand(path):
    return np.array([np.fromstring(text[1:-1], sep=",") for text in pd.read_csv(path).embedding])


def run():
    features = draw(ROWS, seed=0)
    wide = pd.DataFrame(features).add_prefix("f").rename(index="r{}".format).reset_index(names="id")
    packed = wide[["id"]].assign(embedding=features.tolist())
    lines = {"orient": "records", "lines": True}
    cases = {
        "columns.csv": (lambda path: wide.to_csv(path, index=False), pd.read_csv),
        "vectors.csv": (lambda path: packed.to_csv(path, index=False), vectors_by_hand),
        "columns.parquet": (wide.to_parquet, pd.read_parquet),
        "vectors.parquet": (packed.to_parquet, lambda p: np.stack(pd.read_parquet(p).embedding)),
        "vectors.jsonl": (lambda p: packed.to_json(p, **lines), lambda p: pd.read_json(p, **lines)),
        "columns.xlsx": (lambda p: wide[: ROWS // 10].to_excel(p, index=False), pd.read_excel),
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, (write, read) in cases.items():
            write(path := Path(folder, name))
            works = (lambda path=path, each=each: each(path) for each in (load_catalogue, read))
            ours, theirs = best_times(*works, clock=time.perf_counter)
            yield faster(name, ours, "pandas", theirs)

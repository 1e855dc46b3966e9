"""A dataset whose similarities are exact in binary, so that it hashes alike on every machine."""

import numpy as np

from flwr_fsm.data.datasets import Dataset


def ladder(data_dir):
    places = np.arange(60)
    return Dataset(places // 20, lambda rows, items: 1 - abs(rows[:, None] - items) / 64, 3)

"""scikit-learn's digits as files, so that every app runs without a catalogue of yours."""

from pathlib import Path

from flwr.app import UserConfig

from flwr_fsm.storage import atomic_write, cache_dir

NUM_ITEMS = 300


def catalogue_file() -> Path:
    """Return a CSV file of the first digits, with their labels."""
    return _digits("catalogue", slice(NUM_ITEMS), labelled=True)


def with_records(node_config: UserConfig) -> UserConfig:
    """Give a node that has a partition, and no records, its share of the other digits."""
    if "fsm-data" in node_config or not {"partition-id", "num-partitions"} <= node_config.keys():
        return node_config
    index, count = int(node_config["partition-id"]), int(node_config["num-partitions"])
    path = _digits(f"site-{index}-of-{count}", slice(NUM_ITEMS + index, None, count))
    public = {"fsm-allow": "ranks,counts,sums"}  # These records are no secret.
    return {"fsm-data": str(path), "fsm-name": path.stem, **public, **node_config}


def _digits(name: str, rows: slice, labelled: bool = False) -> Path:
    path = cache_dir("demo") / f"{name}.csv"
    if not path.exists():
        from sklearn.datasets import load_digits

        pixels, labels = load_digits(return_X_y=True, as_frame=True)
        frame = pixels.assign(label=labels) if labelled else pixels
        with atomic_write(path) as file:
            frame[rows].to_csv(file, index=False)
    return path

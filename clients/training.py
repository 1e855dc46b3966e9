"""A FedAvg ClientApp to which one mod adds selection. Its records are a CSV file."""

from typing import Any

import numpy as np
import pandas as pd
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from scipy.special import softmax

from flwr_fsm import SelectionMod

app = ClientApp(mods=[SelectionMod()])


@app.train()
def train(message: Message, context: Context) -> Message:
    """Fit a linear classifier to the chosen items, and to each record under its nearest's label."""
    config: Any = message.content["config"]
    (weights,) = message.content.array_records["arrays"].to_numpy_ndarrays()
    items = np.frombuffer(config["features"], "<f8").reshape(len(config["labels"]), -1)
    records = pd.read_csv(str(context.node_config["fsm-data"]))[config["columns"]].to_numpy(float)

    inputs = np.vstack([items, records])
    inputs /= np.linalg.norm(inputs, axis=1, keepdims=True)
    nearest = (inputs @ inputs[: len(items)].T).argmax(axis=1)
    targets = np.eye(weights.shape[1])[config["labels"]][nearest]
    for _ in range(100):
        weights -= 10 * inputs.T @ (softmax(inputs @ weights, axis=1) - targets) / len(inputs)

    metrics = MetricRecord({"num-examples": len(records)})
    content = RecordDict({"arrays": ArrayRecord([weights]), "metrics": metrics})
    return Message(content, reply_to=message)

"""The client of FedBCD: it owns some features of every record, and sends only embeddings."""

from collections.abc import Callable

import numpy as np
from flwr.app import Array, ArrayRecord, Context, Message, RecordDict
from flwr.clientapp import ClientApp
from numpy.typing import ArrayLike

from flwr_fsm.arrays import Floats
from flwr_fsm.errors import InputError


def owner_app(
    load_features: Callable[[Context], ArrayLike],
    on_update: Callable[[Context, Floats], None] | None = None,
) -> ClientApp:
    """Return a ClientApp that trains a linear model on this owner's features.

    Parameters
    ----------
    load_features
        Returns records × features, in the order of the server's labels. Standardise them.
    on_update
        Is given the owner's weights, features × (classes − 1), in every round. They never leave
        the owner, so this is the place to save them.
    """
    app = ClientApp()

    @app.train()
    def train(message: Message, context: Context) -> Message:
        config = message.content.config_records["config"]
        sent = {key: a.numpy() for key, a in message.content.array_records["arrays"].items()}
        features = np.asarray(load_features(context))
        if features.ndim != 2 or len(features) != config["num-records"]:
            raise InputError(
                f"the features have shape {features.shape}, "
                f"but the server has {config['num-records']!r} labels"
            )
        steps = sent["steps"]
        weights = np.zeros((features.shape[1], steps.shape[1]))
        if config["server-round"] != 1 and "fedbcd" in context.state:
            weights = context.state.array_records["fedbcd"]["weights"].numpy()
        weights = weights - features[sent["last-batch"]].T @ steps
        context.state["fedbcd"] = ArrayRecord({"weights": Array(weights)})
        if on_update is not None:
            on_update(context, weights)
        embeddings = Array((features[sent["batch"]] @ weights).astype(np.float32))
        content = RecordDict({"arrays": ArrayRecord({"embeddings": embeddings})})
        return Message(content, reply_to=message)

    return app

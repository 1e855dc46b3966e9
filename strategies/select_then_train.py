"""Selection added to a FedAvg app: choose the items worth labelling, then train on them.

The catalogue is a CSV file with a `label` column, which stands for the labelling. Training reads
the chosen items' labels only; the others score the model. The sites run clients/training.py.
"""

import numpy as np
import pandas as pd
from flwr.app import ArrayRecord, ConfigRecord, Context, MetricRecord
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg

from strategies.settings import catalogue_file, make_strategy

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    strategy = make_strategy(context)
    chosen = strategy.start(grid).selection

    catalogue = strategy.options.catalogue
    assert catalogue is not None
    features, columns = catalogue.features, list(catalogue.columns or ())
    labels, classes = pd.factorize(pd.read_csv(catalogue_file(context))["label"])

    def score(server_round: int, arrays: ArrayRecord) -> MetricRecord:
        right = (features @ arrays.to_numpy_ndarrays()[0]).argmax(axis=1) == labels
        return MetricRecord({"accuracy": float(np.delete(right, chosen).mean())})

    examples = {
        "features": features[chosen].astype("<f8").tobytes(),
        "labels": labels[chosen].tolist(),
    }
    FedAvg(fraction_evaluate=0).start(
        grid,
        ArrayRecord([np.zeros((len(columns), len(classes)))]),
        num_rounds=int(context.run_config["train-rounds"]),
        train_config=ConfigRecord({"columns": columns, **examples}),
        evaluate_fn=score,
    )

"""One deployed site, asked one message at a time."""

import numpy as np
import pandas as pd
from flwr.app import Context, RecordDict
from flwr.clientapp import ClientApp

from flwr_fsm import FacilityLocation, HonestClient, SelectionMod, load_catalogue, wire
from flwr_fsm.clients import SiteClient, answer
from flwr_fsm.flower_internals import allow_messages
from flwr_fsm.protocols.requests import CensusRequest

ITEMS = pd.DataFrame({"x": [0.5, 10.5, 0.5, 10.5], "y": [0.5, 0.5, 10.5, 10.5]})
RECORDS = pd.DataFrame({"x": [1.5, 0.25, 0.75, 9.5, 9.75], "y": [1.5, 0.25, 1.25, 0.75, 9.25]})
COUNTS = [3, 1, 0, 1]
CATALOGUE = load_catalogue(ITEMS, metric="euclidean")
EXACT = 1e4
"""An epsilon at which the noise is below 0.01, but for one draw in 10⁴³."""


def own_client(context):
    return HonestClient(FacilityLocation(np.eye(4)[[0, 0, 0, 1, 3]]))


def with_mod(load):
    return ClientApp(client_fn=lambda context: None, mods=[SelectionMod(load)])


APPS = {
    "answer": answer,
    "mod": with_mod(SiteClient),
    "own load": with_mod(own_client),
    "legacy": ClientApp(client_fn=lambda context: SiteClient(context).to_client()),
}


def census(epsilon=None, num_items=4):
    return CensusRequest(0, num_items, epsilon=epsilon)


def site_config(folder, records=RECORDS, **settings):
    """Write the records, and return a node config whose ledger is in `folder`."""
    records.to_csv(folder / "records.csv", index=False)
    config = {"data": str(folder / "records.csv"), "ledger": str(folder / "ledger.sqlite")}
    return {f"fsm-{key.replace('_', '-')}": value for key, value in (config | settings).items()}


def send(config, request, app=answer, catalogue=CATALOGUE, dense=False, run=7, seed=0):
    """Return the arrays of the site's reply to one message."""
    allow_messages(1)
    tensors = wire.encode_question(wire.Question(1, request, dense), catalogue.num_items)
    configs = {5: wire.SiteConfig(seed, catalogue.fingerprint).encode()}
    (message,) = wire.request_messages(tensors, configs, 60.0, "1")
    reply = app(message, Context(run, 5, dict(config), RecordDict(), {}))
    return [wire.unpack(each) for each in wire.read_reply(reply)]


def ask(config, request, app=answer, catalogue=CATALOGUE, **options):
    """Deliver the catalogue, and return the first array of the reply to `request`."""
    send(config, wire.RollCall(catalogue.to_arrays()), app, catalogue)
    return send(config, request, app, catalogue, **options)[0]

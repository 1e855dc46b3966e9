"""A new app's ClientApp, but the site called hostile sends another bad reply each round."""

import io
import pickle

import numpy as np
from client_app import respond
from flwr.app import Array, MetricRecord
from flwr.clientapp import ClientApp

app = ClientApp()


@app.train()
def vote(message, context):
    reply = respond(message, context)
    if context.node_config["fsm-name"] != "hostile":
        return reply
    arrays, server_round = reply.content["fitres.parameters"], int(message.metadata.group_id)
    if server_round == 1:
        header = {"descr": "<i8", "fortran_order": False, "shape": (10**12,)}
        np.lib.format.write_array_header_1_0(buffer := io.BytesIO(), header)
        arrays["0"] = Array("int64", (1,), "numpy.ndarray", buffer.getvalue())
        reply.content["fitres.num_examples"] = MetricRecord({"num_examples": 10**18})
    elif server_round == 2:
        arrays["0"].shape = ("many",)  # Flower itself fails on this, inside the ServerApp.
    elif server_round:
        arrays["0"] = Array("int64", (1,), "numpy.ndarray", pickle.dumps([1]))
    return reply

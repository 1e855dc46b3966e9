"""Wrote this folder, when run in it at commit 1287e8d: an election that found blocs."""

from contextlib import suppress

import numpy as np

from flwr_fsm import FacilityLocation, HonestClient, ProportionalGreedy, simulate

similarities = np.random.default_rng(0).integers(0, 17, (14, 6, 24)).astype(np.uint8)
similarities[:9, :, 16:] //= 8
similarities[9:] = similarities[9] * (np.arange(24) >= 16)
np.save("similarities.npy", similarities)
clients = [HonestClient(FacilityLocation(s), name=f"site-{n:02}") for n, s in enumerate(similarities)]


def stop_in_the_third_reopening(server_round, arrays):
    if server_round == 17:
        raise KeyboardInterrupt


with suppress(KeyboardInterrupt):
    simulate(ProportionalGreedy(24, 6, checkpoint="late.npz"), clients, evaluate_fn=stop_in_the_third_reopening)
simulate(ProportionalGreedy(24, 6, checkpoint="done.npz", output="done.json"), clients)

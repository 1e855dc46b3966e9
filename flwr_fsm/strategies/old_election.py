"""Reads the state of an election that release 0.1.0 saved. No new run uses this.

A finished run keeps the explanation that it gave, so the numbers here are that release's own.
"""

import json
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.protocols.base import State
from flwr_fsm.protocols.proportional.standing import quantile

_DROPPED = ("backing", "reviews", "paid", "landmarks", "nominated", "reviewed")


def upgrade(old: State) -> State:
    """Return the same seats and open question in today's form. The camps are learnt afresh."""
    state = {name: array for name, array in old.items() if name not in _DROPPED}
    explanation = _explanation(old) if old["weights"].any() else {"seats": [], "blocs": []}
    verdicts = [seat["verdict"] for seat in explanation["seats"]]
    if old["finished"]:
        state["explanation"] = np.frombuffer(json.dumps(explanation).encode(), np.uint8)
    return state | {
        "points": old["backing"] / 2,  # It kept no places: this is the middle of a ballot.
        "verdicts": np.array(verdicts, float),
        "weights": old["weights"] / (old["weights"].sum() or 1),
        "leaning": np.zeros(len(old["weights"])),
        "variance": np.array(0.0),
    }


def _explanation(old: State) -> dict[str, Any]:
    weights, backing, reviews = old["weights"], old["backing"], old["reviews"]
    present, size = weights > 0, len(weights)
    trust = _trust(old) ** (present.sum() ** 2 / (present.sum() ** 2 + 100))
    counted = weights * trust * np.where(backing, 0.15, 1) * (reviews != 0)
    verdicts = (counted * reviews).sum(axis=1) / (counted.sum(axis=1) + 1e-300)
    seats = [
        {
            "item": int(item),
            "voters": np.flatnonzero(backers).tolist(),
            "support": round(float(backers @ weights / weights.sum()), 3),
            "verdict": round(float(verdict), 3),
        }
        for item, backers, verdict in zip(old["seats"], backing, verdicts, strict=False)
    ]
    copies, links = np.ones(size), []
    for history in ("nominated", "reviewed"):
        peers, alike = _likeness(old, history)
        voted = np.count_nonzero(weights * old[history][:, 0])
        copies = np.maximum(copies, 1 + alike.sum(axis=1) * voted / max(len(peers), 1))
        voters, columns = np.nonzero((alike > 0.25) & present[:, None])
        links.append((voters, peers[columns]))
    voters, peers = np.hstack(links)
    graph = coo_array((np.ones(len(voters)), (voters, peers)), shape=(size, size))
    _, labels = connected_components(graph, directed=False)
    groups = [("vote alike", labels == label) for label in np.unique(labels[voters])]
    prices = copies**0.95 / trust**0.6
    prices /= np.median(prices[present])
    blocs = [
        {"reason": reason, "voters": np.flatnonzero(members).tolist(), "price": round(price, 2)}
        for reason, members in [*groups, ("smaller camp", present & (trust < 1 / 1.5))]
        if members.any() and (price := float(prices[members].mean())) >= 1.5
    ]
    return {"seats": seats, "blocs": blocs}


def _peers(old: State, history: str) -> tuple[Items, Floats]:
    """Return the voters with whom all were compared, and the products of their ballots."""
    active = (old["weights"] * old[history][:, 0])[old["landmarks"]] > 0
    return old["landmarks"][active], old[history][:, 1:][:, active]


def _likeness(old: State, history: str) -> tuple[Items, Floats]:
    (peers, products), lengths = _peers(old, history), old[history][:, 0]
    if len(peers) < 3:
        return peers, np.zeros_like(products)
    distances = np.maximum(lengths[:, None] + lengths[peers] - 2 * products, 0)
    usual = np.sort(distances, axis=1)[:, len(peers) // 2, None]
    alike = np.exp(-(distances + 1e-6) / (0.02 * np.minimum(usual, np.median(usual[peers])) + 1e-9))
    alike[peers, np.arange(len(peers))] = 0
    return peers, alike


def _trust(old: State) -> Floats:
    (peers, products), weights = _peers(old, "reviewed"), old["weights"]
    if len(peers) < 3:
        return np.ones(len(weights))
    shares = weights[peers] / weights[peers].sum()
    products = products - (products @ shares)[:, None]
    products -= shares @ products[peers]
    root = np.sqrt(shares)
    spreads, axes = np.linalg.eigh(root[:, None] * products[peers] * root)
    dominance = spreads[-1] ** 2 / (spreads @ spreads + 1e-12)
    places = products @ (root * axes[:, -1])
    heard = weights * (old["reviewed"][:, 0] > 0)
    low, median, high = (quantile(places, heard, share) for share in (0.25, 0.5, 0.75))
    centre, reach = (low + high) / 2, (high - low) / 2 + 1e-9
    skew, sides = (median - centre) / reach, np.clip((places - centre) / reach, -1, 1)
    trust: Floats = np.exp(2.5 * dominance**1.5 * (skew * sides - abs(skew)))
    return trust

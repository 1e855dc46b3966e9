"""An election's account of itself."""

from typing import Any

import numpy as np
from scipy.sparse import coo_array

from flwr_fsm.arrays import Items, Mask
from flwr_fsm.protocols.proportional.ledger import Standing

NOTABLE_PRICE = 1.5
"""A bloc is listed if each seat counted as at least this many for it, against the median voter."""


def evidence(seats: Items, standing: Standing) -> dict[str, Any]:
    """Return who backed each seat, and which blocs were discounted, as JSON values."""
    ledger = standing.ledger
    if not standing.weights.any():
        return {"seats": [], "blocs": []}
    shares = ledger.backing @ standing.weights / standing.weights.sum()
    return {
        "seats": [
            {
                "item": int(item),
                "voters": np.flatnonzero(backing).tolist(),
                "support": round(float(share), 3),
                "verdict": round(float(verdict), 3),
            }
            # Seats that nobody wanted, filled last, have no row in the ledger.
            for item, backing, share, verdict in zip(
                seats, ledger.backing, shares, standing.seat_verdicts, strict=False
            )
        ],
        "blocs": _blocs(standing),
    }


def _blocs(standing: Standing) -> list[dict[str, Any]]:
    present = standing.weights > 0
    groups = [("vote alike", members) for members in _look_alike_groups(standing)]
    groups.append(("smaller camp", present & (standing.trust < 1 / NOTABLE_PRICE)))
    prices = standing.prices / np.median(standing.prices[present])
    return [
        {"reason": reason, "voters": np.flatnonzero(members).tolist(), "price": round(price, 2)}
        for reason, members in groups
        if members.any() and (price := float(prices[members].mean())) >= NOTABLE_PRICE
    ]


def _look_alike_groups(standing: Standing) -> list[Mask]:
    voters, peers = np.hstack([history.links(standing.weights) for history in standing.histories])
    if not len(voters):
        return []
    from scipy.sparse.csgraph import connected_components  # Slow to import, and seldom needed.

    size = len(standing.weights)
    graph = coo_array((np.ones(len(voters)), (voters, peers)), shape=(size, size))
    _, labels = connected_components(graph, directed=False)
    return [labels == label for label in np.unique(labels[voters])]

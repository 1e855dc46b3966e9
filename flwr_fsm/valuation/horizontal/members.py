"""Turns nodes into players, so that a second node on the same data earns nothing."""

from collections.abc import Collection, Hashable, Iterable, Mapping

Groups = Iterable[Collection[int]]


def form_players(
    clients: Collection[int],
    members: Mapping[int, str],
    weights: Mapping[int, float],
    duplicates: Groups,
    merge: bool,
) -> tuple[dict[int, Hashable], dict[int, float]]:
    """Return each client's player, and its weight in the average.

    A member's nodes are one player. If all weights are 1, each member weighs 1. Otherwise it
    weighs what its nodes do, with its `duplicates` counted once. With `merge`, duplicates count
    once across members too, who then split what one of them would have earned.
    """
    players: dict[int, Hashable] = {client: members.get(client, client) for client in clients}
    own = {client: weights.get(client, 1.0) for client in clients}
    if all(weight == 1 for weight in own.values()):
        _count_once(own, _by_player(clients, players))
    elif not merge:
        _count_once(own, (part for group in duplicates for part in _by_player(group, players)))
    if merge:
        _count_once(own, duplicates)
    return players, own


def _by_player(clients: Iterable[int], players: Mapping[int, Hashable]) -> Groups:
    groups: dict[Hashable, list[int]] = {}
    for client in clients:
        groups.setdefault(players[client], []).append(client)
    return groups.values()


def _count_once(weights: dict[int, float], groups: Groups) -> None:
    """Scale each group's weights down to sum to the largest of them."""
    for group in groups:
        own = [weights[client] for client in group]
        weights.update({client: weights[client] * max(own) / sum(own) for client in group})

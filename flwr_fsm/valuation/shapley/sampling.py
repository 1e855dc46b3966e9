"""Shapley values from sampled permutations, with control variates.

Every permutation is paired with its reverse, which is exact if players interact only in pairs.
What variance is left comes mostly from games in which a player's effect depends on the size of
the coalition. So the estimate is regressed on surrogate games of the form
``profile(|S|) × feature(S)``, whose Shapley values have a closed form. Each surrogate is itself a
game in which idle players are null, so the values still sum to U(all) − U(∅), and a player that
never changes the utility gets exactly 0.
"""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from flwr_fsm.arrays import Floats, Items, Mask

BatchUtility: TypeAlias = Callable[[Mask], Floats]
"""Takes coalitions × players, True for a member, and returns one utility per coalition."""

_FEWEST_PAIRS = 3
_SAMPLES_PER_CONTROL = 8
_CELLS_PER_BATCH = 2**22


def smallest_budget(num_players: int) -> int:
    """Return the fewest evaluations that give values with a standard error."""
    return int(min(2**num_players, _cost_of_ends(num_players, _FEWEST_PAIRS)))


def prefixes(order: Items) -> Mask:
    """Return the coalitions that grow along a permutation, from the empty one to the full one."""
    return np.argsort(order) < np.arange(len(order) + 1)[:, None]


def marginals(orders: Items, curves: Floats) -> Floats:
    """Return what each player adds, given the utilities of the `prefixes` of each permutation."""
    added = np.empty(orders.shape)
    np.put_along_axis(added, orders, np.diff(curves, axis=1), axis=1)
    return added


def distinct_rows(packed: NDArray[np.uint8]) -> tuple[Items, Items]:
    """Return where each distinct row first appears, and each row's place in that list."""
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
    # Kept in their order, neighbours differ by one player, which a utility can exploit.
    distinct = np.sort(firsts)
    return distinct, np.searchsorted(distinct, firsts)[inverse]


def sample_values(
    utility: BatchUtility, num_players: int, budget: int, rng: np.random.Generator
) -> tuple[Floats, Floats, int]:
    """Return the values, their standard errors and the number of coalitions evaluated."""
    n = num_players
    num_duos = n * (n - 1) // 2
    if num_duos > min(budget // 2, budget - smallest_budget(n)):
        num_duos = 0
    num_pairs = (budget - num_duos - _cost_of_ends(n, 0)) // (2 * (n - 3))
    forward = rng.permuted(np.tile(np.arange(n), (num_pairs, 1)), axis=1)
    orders = np.concatenate([forward, forward[:, ::-1]])

    alone = np.packbits(np.eye(n, dtype=bool), axis=1)
    first, second = np.triu_indices(n if num_duos else 0, 1)
    blocks = [
        alone,
        np.packbits(~np.eye(n, dtype=bool), axis=1),
        alone[first] | alone[second],
        *(np.packbits(prefixes(order), axis=1) for order in orders),
    ]
    utilities, evaluations = _evaluate_once(utility, np.concatenate(blocks), n)
    singles, all_but_one, duos, flat = np.split(utilities, [n, 2 * n, 2 * n + num_duos])
    curves = flat.reshape(len(orders), n + 1)

    added = marginals(orders, curves)
    active = added.any(axis=0) | (singles != curves[0, 0]) | (all_but_one != curves[0, -1])
    samples = _fold(added)
    if (m := int(active.sum())) > 3:
        synergy = None
        if num_duos:
            synergy = np.zeros((n, n))
            synergy[first, second] = synergy[second, first] = duos
            synergy = synergy[np.ix_(active, active)]
        kept = active[orders]
        controls = _controls(
            (np.cumsum(active) - 1)[orders[kept]].reshape(-1, m),
            np.diff(curves, axis=1)[kept].reshape(-1, m),
            [singles[active], all_but_one[active]],
            synergy,
        )
        samples[:, active] = _regress_out(samples[:, active], controls)
    return samples.mean(axis=0), samples.std(axis=0, ddof=1) / np.sqrt(num_pairs), evaluations


def _cost_of_ends(n: int, num_pairs: int) -> int:
    """Count the coalitions of size 0, 1, n − 1 and n, and the others along the permutations."""
    return 2 + 2 * n + 2 * max(n - 3, 0) * num_pairs


def _evaluate_once(utility: BatchUtility, packed: NDArray[np.uint8], n: int) -> tuple[Floats, int]:
    """Evaluate each distinct row of packed bits once."""
    distinct, inverse = distinct_rows(packed)
    step = max(1, _CELLS_PER_BATCH // n)
    batches = (
        np.unpackbits(packed[distinct[start : start + step]], axis=1, count=n).view(bool)
        for start in range(0, len(distinct), step)
    )
    return np.concatenate([utility(batch) for batch in batches])[inverse], len(distinct)


def _fold(added: Floats) -> Floats:
    """Average each permutation with its reverse."""
    half = len(added) // 2
    return np.asarray((added[:half] + added[half:]) / 2)


def _controls(
    orders: Items, steps: Floats, effects: list[Floats], synergy: Floats | None
) -> Iterator[Floats]:
    """Yield each surrogate game's sampled values less its true ones, the most useful first."""
    num_orders, n = orders.shape
    size = np.arange(1.0, n + 1)

    places = np.argsort(orders, axis=1) + n * np.arange(num_orders)[:, None]

    def error(curves: Floats, truth: Floats | float) -> Floats:
        added = curves.copy()
        added[:, 1:] -= curves[:, :-1]
        return _fold(added.take(places)) - truth

    # The mean utility by size, from the other pairs only, which keeps the estimate unbiased.
    others = (steps.sum(axis=0) - 2 * np.tile(_fold(steps), (2, 1))) / (num_orders - 2)
    yield error(others.cumsum(axis=1), float(steps[0].sum()) / n)
    for profile in (np.ones(n), 1 / size):
        yield error(np.broadcast_to(profile, orders.shape), profile[-1] / n)

    running = None
    if synergy is not None:
        # With rows that sum to 0, the synergies are worth 0 to every player under any profile.
        totals = synergy.sum(axis=1)
        effects = [*effects, totals]
        shares = (totals - totals.sum() / (2 * (n - 1))) / (n - 2)
        pure, earlier = synergy - shares - shares[:, None], np.tri(n, k=-1)
        running = np.array([np.einsum("ij,ij->i", pure[o].take(o, 1), earlier) for o in orders])
    for profile in (1 / size, 1 / size**2, 1 / size**3, 1 / np.maximum(n - size, 1)):
        for effect in effects:
            centred = effect - effect.mean()
            truth = centred * profile[:-1].sum() / (n - 1)
            yield error(centred[orders].cumsum(axis=1) * profile, truth)
        if running is not None:
            yield error(running.cumsum(axis=1) * profile, 0.0)


def _regress_out(samples: Floats, controls: Iterator[Floats]) -> Floats:
    """Subtract from each sample the mix of controls that best explains the other samples."""
    usable = max(1, samples.size // (2 * _SAMPLES_PER_CONTROL))
    stacked = np.stack([control for control, _ in zip(controls, range(usable), strict=False)], -1)
    scale = np.abs(stacked).max(axis=(0, 1))
    telling = scale > 1e-9 * min(1.0, np.abs(samples).max())
    stacked = stacked[..., telling] / scale[telling]
    if not telling.any():
        return samples
    x = stacked - stacked.mean(axis=0)
    y = samples - samples.mean(axis=0)
    grams = x.transpose(0, 2, 1) @ x
    moments = np.einsum("pic,pi->pc", x, y)
    gram = grams.sum(axis=0)
    ridge = 1e-6 * np.trace(gram) * np.eye(len(gram)) + 1e-30
    mixes = np.linalg.solve(gram - grams + ridge, (moments.sum(axis=0) - moments)[..., None])
    return np.asarray(samples - (stacked @ mixes)[..., 0])

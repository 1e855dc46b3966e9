"""The Shapley value of any game."""

from collections.abc import Callable
from dataclasses import dataclass
from math import comb
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from flwr_fsm.arrays import Floats, Mask
from flwr_fsm.errors import InputError
from flwr_fsm.valuation.shapley.sampling import BatchUtility, sample_values, smallest_budget

MAX_PLAYERS = 4096
MAX_BUDGET = 2**22


@dataclass(frozen=True, eq=False)
class ShapleyValues:
    """Each player's value. They sum to U(all) − U(∅), sampled or not."""

    values: Floats
    stderr: Floats
    """The standard error from sampling, or zeros if every coalition was evaluated."""
    evaluations: int
    """How many distinct coalitions were evaluated."""


def shapley_values(
    utility: Callable[[Any], ArrayLike],
    num_players: int,
    *,
    budget: int | None = None,
    batched: bool = False,
    seed: int | np.random.Generator = 0,
) -> ShapleyValues:
    """Return what each player adds to a coalition, averaged over all orders of joining.

    Parameters
    ----------
    utility
        Maps a frozenset of players, numbered from 0, to a number. No coalition is asked twice.
    num_players
        At most 4,096.
    budget
        The most coalitions to evaluate. The values are exact if it covers all 2ⁿ, and sampled
        otherwise. The default is 16,384, or 100 a player if that is more.
    batched
        If true, `utility` takes a Boolean array, coalitions × players, and returns an array.
    seed
        Fixes the sample.

    Examples
    --------
    One left glove and two right ones:

    >>> shapley_values(lambda s: float(0 in s and len(s) > 1), 3).values.round(2)
    array([0.67, 0.17, 0.17])
    """
    if not isinstance(num_players, int | np.integer) or not 0 <= num_players <= MAX_PLAYERS:
        raise InputError(f"num_players must be an integer, 0 to {MAX_PLAYERS}, not {num_players}")
    n = int(num_players)
    budget = max(2**14, 100 * n) if budget is None else int(budget)
    check_budget(budget, n)
    checked = _checked(utility, batched)
    if 2**n <= budget:
        return ShapleyValues(exact_values(checked(all_coalitions(n))), np.zeros(n), 2**n)
    return ShapleyValues(*sample_values(checked, n, budget, np.random.default_rng(seed)))


def check_budget(budget: int, num_players: int) -> None:
    """Raise `InputError` unless `budget` evaluations can value that many players."""
    if not smallest_budget(num_players) <= budget <= MAX_BUDGET:
        raise InputError(
            f"budget must be {smallest_budget(num_players)} to {MAX_BUDGET} evaluations "
            f"for {num_players} players, not {budget}"
        )


def all_coalitions(num_players: int) -> Mask:
    """Return all 2ⁿ coalitions. Player i is in row k if bit i of k is set."""
    rows = np.arange(2**num_players, dtype="<u4").view(np.uint8).reshape(-1, 4)
    return np.unpackbits(rows, axis=1, bitorder="little")[:, :num_players].astype(bool)


def exact_values(utilities: Floats) -> Floats:
    """Return the Shapley values, given the utility of each of `all_coalitions`."""
    n = len(utilities).bit_length() - 1
    by_size = np.array([1 / (n * comb(n - 1, size)) for size in range(n)] + [0.0])
    weights = by_size[np.bitwise_count(np.arange(len(utilities)))]
    values = np.empty(n)
    for player in range(n):
        without, within = utilities.reshape(-1, 2, 2**player).transpose(1, 0, 2)
        values[player] = np.vdot(weights.reshape(-1, 2, 2**player)[:, 0], within - without)
    return values


class NotFiniteError(InputError):
    """A utility was NaN or infinite."""


def _checked(utility: Callable[[Any], ArrayLike], batched: bool) -> BatchUtility:
    def members(coalition: Mask) -> list[int]:
        return np.flatnonzero(coalition).tolist()

    def evaluate(coalitions: Mask) -> Floats:
        if batched:
            found = np.asarray(utility(coalitions), dtype=float)
        else:
            found = np.array([utility(frozenset(members(row))) for row in coalitions], dtype=float)
        if found.shape != (len(coalitions),):
            raise InputError(
                f"the utility must give one number a coalition, but {len(coalitions)} "
                f"coalitions gave shape {found.shape}"
            )
        for row in np.flatnonzero(~np.isfinite(found))[:1]:
            raise NotFiniteError(f"the utility of {members(coalitions[row])} is {found[row]}")
        return found

    return evaluate

"""Low-rank completion of a partly observed matrix."""

import numpy as np
from scipy.sparse import csr_array

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.checks import as_count
from flwr_fsm.errors import InputError

MAX_RANK = 64


def complete(
    rows: Items,
    columns: Items,
    values: Floats,
    shape: tuple[int, int],
    *,
    rank: int,
    penalty: float,
    start: Floats | None = None,
    max_sweeps: int = 200,
) -> tuple[Floats, Floats]:
    """Return W and H such that ``W @ H.T`` fills in a matrix with `values` at `rows, columns`.

    They minimise the squared error on those entries plus ``penalty × (‖W‖² + ‖H‖²)``, by
    alternating least squares. The matrix should have far fewer rows than columns. `start` is a
    first guess at W; by default, the leading singular vectors with zeros in the gaps.
    """
    check_settings(rank, penalty)
    known = csr_array((values.astype(float), (rows, columns)), shape=shape)
    seen = csr_array((np.ones(len(values)), (rows, columns)), shape=shape)
    known_t, seen_t = known.T.tocsr(), seen.T.tocsr()
    if start is None:
        vectors, squares, _ = np.linalg.svd((known @ known_t).toarray(), hermitian=True)
        start = (vectors * squares**0.25)[:, :rank]
    left, cost = start, np.inf
    for _ in range(max_sweeps):
        right = _ridge(known_t, seen_t, left, penalty)
        left, right = _balance(_ridge(known, seen, right, penalty), right)
        errors = values - np.einsum("er,er->e", left[rows], right[columns])
        previous, cost = cost, errors @ errors + 2 * penalty * np.vdot(left, left)
        if previous - cost <= 1e-7 * cost:
            break
    return left, right


def check_settings(rank: int, penalty: float) -> None:
    """Raise `InputError` unless `complete` can use them."""
    if as_count(rank, "rank") > MAX_RANK:
        raise InputError(f"rank must be at most {MAX_RANK}, not {rank}")
    if not isinstance(penalty, int | float) or not 0 < penalty < np.inf:
        raise InputError(f"penalty must be a positive number, not {penalty!r}")


def _ridge(known: csr_array, seen: csr_array, other: Floats, penalty: float) -> Floats:
    """Fit each row's factor to its observed entries, given the other side's factors."""
    rank = other.shape[1]
    outer = (other[:, :, None] * other[:, None]).reshape(len(other), -1)
    grams = (seen @ outer).reshape(-1, rank, rank) + penalty * np.eye(rank)
    return np.asarray(np.linalg.solve(grams, (known @ other)[..., None])[..., 0])


def _balance(left: Floats, right: Floats) -> tuple[Floats, Floats]:
    """Return the factors of least norm with the same product, which speeds convergence."""
    (left_q, left_r), (right_q, right_r) = np.linalg.qr(left), np.linalg.qr(right)
    u, singular, vt = np.linalg.svd(left_r @ right_r.T, full_matrices=False)
    root = np.sqrt(singular)
    return left_q @ (u * root), right_q @ (vt.T * root)

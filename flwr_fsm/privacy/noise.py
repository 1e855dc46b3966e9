"""OpenDP's discrete Laplace mechanism, and its account of several uses.

OpenDP draws from the operating system's entropy, and takes no seed. It is imported by module,
because its prelude would load scikit-learn and pandas for every message.
"""

from collections.abc import Iterable
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.errors import RefusalError

if TYPE_CHECKING:
    from opendp.mod import Measurement

_SLACK = 1 + 1e-9
"""OpenDP rounds losses up. With this much more noise, ten uses of 0.1 still fit into 1."""
_LARGEST = 1e9
"""A larger ε adds no noise either, and could overflow the account."""


def require_opendp() -> None:
    """Refuse to go on without the extra."""
    if find_spec("opendp") is None:
        raise RefusalError(
            'noise needs OpenDP. The site would have to run: pip install "flwr-fsm[privacy]"'
        )


def noised(ticks: Items, resolution: int, epsilon: float) -> Floats:
    """Return ε-private counts, from `ticks` that one unit moves by at most `resolution` in L1.

    The noise is added to whole numbers, so no rounding of floats can show what it was.
    """
    return np.array(_laplace(resolution, epsilon)(ticks.tolist()), np.float64) / resolution


def total_loss(epsilons: Iterable[float]) -> float:
    """Return the ε of answering once at each of these."""
    mechanisms = [_laplace(1, epsilon) for epsilon in epsilons]
    from opendp.combinators import make_composition

    return float(make_composition(mechanisms).map(1))  # type: ignore[no-untyped-call]


def _laplace(resolution: int, epsilon: float) -> "Measurement":
    require_opendp()
    from opendp.domains import atom_domain, vector_domain
    from opendp.measurements import make_laplace
    from opendp.metrics import l1_distance
    from opendp.mod import enable_features

    enable_features("contrib")
    scale = _SLACK * resolution / min(epsilon, _LARGEST)
    return make_laplace(vector_domain(atom_domain(T="i64")), l1_distance(T="i64"), scale)

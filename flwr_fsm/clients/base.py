"""What every selection client does besides choosing its ballot."""

import hashlib
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from flwr.client import NumPyClient
from flwr.common import NDArrays, Scalar
from numpy.random.bit_generator import ISeedSequence
from numpy.typing import DTypeLike, NDArray

from flwr_fsm import wire
from flwr_fsm.arrays import Floats, Items
from flwr_fsm.checks import as_count
from flwr_fsm.errors import InputError
from flwr_fsm.protocols.requests import CensusRequest, Request, SumRequest
from flwr_fsm.wire import masked
from flwr_fsm.wire.replies import MAX_TEXT


class SelectionClient(NumPyClient):
    """A `NumPyClient` that answers the roll call, checks each request, and casts a ballot.

    A subclass defines `ballot`, and for FederatedGreedy and Census `sums`.

    Parameters
    ----------
    num_items : int
        The size of the catalogue.
    name : str, optional
        Orders the sites and seeds each one, so that a seed repeats although node ids are random.
        It is not an identity.
    fingerprint : str, optional
        Identifies the catalogue. The client refuses a request about any other.
    """

    def __init__(
        self, num_items: int, *, name: str | None = None, fingerprint: str | None = None
    ) -> None:
        for setting, text in (("name", name), ("fingerprint", fingerprint)):
            if text is not None and not (isinstance(text, str) and len(text) <= MAX_TEXT):
                raise InputError(f"{setting} must be a string of at most {MAX_TEXT} characters")
        self.num_items = as_count(num_items, "num_items")
        self.name = name
        self.fingerprint = fingerprint

    @abstractmethod
    def ballot(self, request: Request, rng: np.random.Generator) -> Items:
        """Answer `request`. `rng` is fixed by the run's seed, the step and this client's name."""

    def sums(self, request: SumRequest, rng: np.random.Generator) -> Floats:
        """Return the `request.length` numbers that answer `request`."""
        raise wire.WireError(f"{type(self).__name__} casts ballots, but does not define `sums`")

    def default_name(self) -> str:
        """Return the name to give at the roll call when there is no `name`."""
        return ""

    def fit(
        self, parameters: NDArrays, config: dict[str, Scalar]
    ) -> tuple[NDArrays, int, dict[str, Scalar]]:
        """Answer one message. The example count is always 1: a site does not disclose its size."""
        return self.respond(tuple(map(wire.pack, parameters)), config), 1, {}

    def respond(self, tensors: wire.Tensors, config: Mapping[str, Any]) -> NDArrays:
        """Return the arrays that answer a packed, untrusted request."""
        seed, fingerprint = wire.SiteConfig.decode(config)
        server_round, request, dense = wire.decode_question(tensors, self.num_items)
        own = self.fingerprint or ""
        if isinstance(request, wire.RollCall):
            # A default name may come from the records, which secure aggregation is there to hide.
            name = self.name or ("" if dense else self.default_name())
            return wire.encode_introduction(wire.Introduction(name, own, self.num_items))
        if own and fingerprint != own:
            raise wire.WireError("this site's catalogue, item order or metric is not the run's")
        rng = np.random.Generator(np.random.PCG64(_HashedSeed(seed, request.step)))  # type: ignore[arg-type]
        if isinstance(request, SumRequest):
            sums = self.sums(request, rng)
            if dense:
                return [masked.encode_sums(sums)]
            noised = isinstance(request, CensusRequest) and bool(request.epsilon)
            return wire.encode_sums(sums, server_round, whole=noised)
        ballot = self.ballot(request, rng)
        if dense:
            return [masked.encode_ballot(ballot, self.num_items)]
        return wire.encode_ballot(ballot, server_round)


class _HashedSeed(ISeedSequence):
    """Seeds a generator from one hash, several times faster than a `SeedSequence`."""

    def __init__(self, seed: int, step: int) -> None:
        self._key = b"%d %d" % (seed, step)

    def generate_state(self, n_words: int, dtype: DTypeLike = np.uint32) -> NDArray[Any]:
        return np.frombuffer(hashlib.blake2b(self._key).digest(), dtype, n_words)

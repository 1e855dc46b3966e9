"""What every reply of a deployed site passes through: its policy, its budget and its log."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import numpy as np
from flwr.client import NumPyClient

from flwr_fsm import wire
from flwr_fsm.arrays import Floats
from flwr_fsm.clients.base import SelectionClient
from flwr_fsm.clients.handler import Fitted, fit
from flwr_fsm.clients.honest import HonestClient
from flwr_fsm.clients.node_config import NodeConfig, account, data_path, read_policy
from flwr_fsm.data.feature_cache import digest
from flwr_fsm.data.folders import stamp
from flwr_fsm.errors import InputError, RefusalError
from flwr_fsm.privacy import noise
from flwr_fsm.privacy.ledger import LEDGER_KEY, Disclosure, DisclosureLedger
from flwr_fsm.privacy.policy import PERMISSIONS

logger = logging.getLogger("flwr.fsm")

_BESIDE_THE_QUESTION = (*PERMISSIONS, LEDGER_KEY, "fsm-catalogue", "fsm-data")


class Gate:
    """One request at a site. Building it refuses what the policy rules out, before any reading.

    Parameters
    ----------
    tensors, config
        The untrusted request.
    exposure
        Why the server could read the reply. None if SecAgg+ will mask it.
    """

    def __init__(
        self,
        node_config: NodeConfig,
        run_id: int,
        tensors: wire.Tensors,
        config: dict[str, Any],
        exposure: str | None,
    ) -> None:
        self.policy = read_policy(node_config)
        self.fingerprint = wire.SiteConfig.decode(config).fingerprint or ""
        self._node_config, self._run_id, self._request = node_config, run_id, (tensors, config)
        self._ledger, self._topic = DisclosureLedger(node_config), wire.decode_topic(tensors)
        if self._topic:
            if not (exposure or self._topic.dense):
                exposure = "the length of this reply would show through its mask"
            self.policy.admit(self._topic, exposure)
        self._masked = exposure is None

    def reply(self, client: NumPyClient, columns: object = None) -> Fitted:
        """Return the client's reply, once it is logged and paid for.

        `columns` are those that the catalogue asks for, which its fingerprint does not cover.
        """
        if isinstance(client, SelectionClient) and "partition-id" in self._node_config:
            # So that a seed repeats in Flower's simulations, whose node ids are random.
            client.name = client.name or f"partition-{self._node_config['partition-id']}"
        if self._topic is None:
            return fit(client, *self._request)
        if self._topic.epsilon and isinstance(client, HonestClient):
            return fit(_Stored(client, lambda: self._noised(client, columns)), *self._request)
        if self.policy.epsilon:
            raise RefusalError(
                "it can bound and noise only the census of an HonestClient. The site would have "
                "to load one, or remove fsm-epsilon"
            )
        fitted = fit(client, *self._request)
        first = next(iter(fitted[0]), np.empty(0))
        marks = self._topic.dense and self._topic.kind == "ranks"
        numbers = np.count_nonzero(first) if marks else np.atleast_1d(first).shape[-1]
        try:
            self._ledger.note(self._disclosure(int(numbers)))
        except InputError as error:
            # A site that never asked for a ledger may have no folder to write in.
            if LEDGER_KEY in self._node_config:
                raise
            logger.warning("This reply is not in the disclosure log. %s", error)
        return fitted

    def _noised(self, client: HonestClient, columns: object) -> Floats:
        assert self._topic and self._topic.epsilon
        epsilon, policy, data = self._topic.epsilon, self.policy, data_path(self._node_config)
        if policy.unit_column and client.bounds.units is None:
            raise RefusalError(
                "its client was given no units. The site would have to pass units= to its "
                "HonestClient, or remove fsm-unit-column"
            )
        bounds = replace(client.bounds, max_weight=policy.weight_bound(client.bounds.weighted))
        ticks = bounds.ticks(client.objective)

        def draw(spent: list[float]) -> Floats:
            self._afford(spent, epsilon)
            return noise.noised(ticks, bounds.resolution, epsilon)

        # Were the records part of the question, a fresh answer would show that they had changed.
        settings = sorted(e for e in self._node_config.items() if e[0] not in _BESIDE_THE_QUESTION)
        catalogue = self.fingerprint, client.num_items, columns
        question = digest([epsilon, catalogue, str(data), settings, client.name])
        edition = stamp(data) if data else ""
        entry = self._disclosure(client.num_items)._replace(epsilon=epsilon)
        whose = account(self._node_config)
        counts, counted = self._ledger.release(entry, whose, question, edition, draw)
        if counted != edition:
            logger.warning(
                "%s has changed since this question was first answered, and the stored answer is "
                "sent. To spend budget on a new one, give the records a new path",
                data,
            )
        return counts

    def _afford(self, spent: list[float], epsilon: float) -> None:
        total = self.policy.epsilon
        if total and noise.total_loss([*spent, epsilon]) > total:
            unnamed = "fsm-name" not in self._node_config
            raise RefusalError(
                f"the run asks for epsilon = {epsilon:g}, and {left(total, spent):g} of its "
                f"{total:g} is left. The site would have to raise fsm-epsilon"
                + ". Sites on one machine share a budget unless each has an fsm-name"
                * unnamed
            )

    def _disclosure(self, numbers: int) -> Disclosure:
        assert self._topic
        return Disclosure(
            datetime.now(UTC).isoformat(timespec="seconds"),
            str(self._node_config.get("fsm-name", "")),
            str(self._run_id),
            self._topic.server_round,
            wire.printable(self.fingerprint[:16]),
            self._topic.kind,
            numbers,
            self._masked,
        )


def left(total: float, spent: list[float]) -> float:
    """Return the rest of a budget, for people to read."""
    return max(round(total - math.fsum(min(each, total) for each in spent), 9), 0.0)


class _Stored(HonestClient):
    """Answers for a client from the ledger, whatever methods that client has overridden."""

    def __init__(self, client: HonestClient, census: Callable[[], Floats]) -> None:
        super().__init__(client.objective, fingerprint=client.fingerprint)
        self._census = census

    def noised_census(self, epsilon: float) -> Floats:
        return self._census()

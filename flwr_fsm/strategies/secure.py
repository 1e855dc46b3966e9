"""One round under Flower's SecAgg+, which shows the server the sum of the replies and no more."""

from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

from flwr.app import ConfigRecord, Context, Message
from flwr.common import FitIns, FitRes, Parameters
from flwr.server import LegacyContext
from flwr.server.workflow import SecAggPlusWorkflow

from flwr_fsm import wire
from flwr_fsm.arrays import Floats
from flwr_fsm.errors import QuorumError
from flwr_fsm.flower_internals import workflow_state
from flwr_fsm.strategies.links import Call, GridLink
from flwr_fsm.wire import masked
from flwr_fsm.wire.masked import MIN_SITES

_SHARES, _MORE_SHARES = 11, 31
"""Each site shares its keys among so many, so that its work does not grow with the federation.

Most of them must stay to the end. A round that is asked again takes the more, to outlast dropouts.
"""


def secure_mean(
    link: GridLink, call: Call, fewest: int, *, again: bool
) -> tuple[Floats | None, dict[int, wire.Failure]]:
    """Return the mean reply, and why each site that is not in it is not.

    If dropouts leave a sum that cannot be unmasked, the others start over without them. There is
    no mean if too few remain: SecAgg+ then stops before it unmasks anything.
    """
    if not MIN_SITES <= len(call.configs) <= masked.MAX_SITES:
        raise QuorumError(
            f"secure aggregation needs {MIN_SITES} sites in a round, and takes at most "
            f"{masked.MAX_SITES:,}, not {len(call.configs)}"
        )
    fewest = max(fewest, MIN_SITES)
    failures: dict[int, wire.Failure] = {}
    while len(configs := {n: c for n, c in call.configs.items() if n not in failures}) >= fewest:
        host = _Host(link, call._replace(configs=configs), fewest)
        _run_workflow(host, len(configs), _MORE_SHARES if again else _SHARES, call.server_round)
        failures |= host.failures
        if host.mean is not None or not host.failures:
            return host.mean, failures
    return None, failures


def _run_workflow(host: Any, num_sites: int, most_shares: int, server_round: int) -> None:
    shares = min(num_sites, most_shares)
    workflow = SecAggPlusWorkflow(
        num_shares=shares / num_sites,
        reconstruction_threshold=max(MIN_SITES, shares // 2 + 1),
        # With these, the replies pass through quantisation unchanged.
        max_weight=1.0,
        clipping_range=1.0,
        quantization_range=masked.RANGE,
    )
    state = workflow_state(server_round)
    workflow(host, LegacyContext(Context(0, 0, {}, state, {}), strategy=host))


class _Host:
    """The grid and the strategy that the workflow sees, for one round."""

    def __init__(self, link: GridLink, call: Call, fewest: int) -> None:
        self._fewest = fewest
        self._link = link
        self._call = call
        self.mean: Floats | None = None
        self.failures: dict[int, wire.Failure] = {}
        self._stages = 0

    def send_and_receive(self, messages: Iterable[Message], timeout: None) -> list[Message]:
        """Send a stage under the link's timeout, marked so that a site can tell it is ours."""
        asked = {}
        for message in messages:
            node = message.metadata.dst_node_id
            asked[node] = self._link.known_as(node)
            message.content = wire.copy_content(message.content)
            message.content.setdefault(wire.CONFIG, ConfigRecord({**wire.SiteConfig().encode()}))
        replies = [r for r in self._link.send(messages) if r.metadata.src_node_id in asked]
        for reply in replies:
            node = asked.pop(reply.metadata.src_node_id)
            if reply.has_error():
                self.failures[node] = wire.Failure("error", wire.printable(str(reply.error.reason)))
        self.failures |= dict.fromkeys(asked.values(), self._link.absence())
        # Flower cannot unmask the sum if a site drops out before it has shared its keys, in the
        # first two stages. With no replies the workflow stops, and starts again without that site.
        self._stages += 1
        unshared = self._stages <= 2 and self.failures
        # A sum of too few would not count, and beside the next attempt's it would tell on a site.
        too_few = self._stages == 3 and len(self._call.configs) - len(self.failures) < self._fewest
        return [] if unshared or too_few else replies

    def configure_fit(self, *_: object) -> list[tuple[Any, FitIns]]:
        parameters = Parameters(list(self._call.tensors), wire.TENSOR_TYPE)
        return [
            (SimpleNamespace(node_id=self._link.node_id(node)), FitIns(parameters, dict(config)))
            for node, config in self._call.configs.items()
        ]

    def aggregate_fit(
        self, server_round: int, results: list[tuple[Any, FitRes]], failures: object
    ) -> tuple[None, dict[str, Any]]:
        # A site that fell silent only at the last stage is in the sum.
        for proxy, _ in results:
            self.failures.pop(self._link.known_as(proxy.node_id), None)
        self.mean = wire.unpack(results[0][1].parameters.tensors[0])
        return None, {}

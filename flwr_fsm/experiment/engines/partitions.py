"""Which simulated node holds which partition. Only the nodes know, and their ids are random."""

from flwr.app import ConfigRecord, Context, Message, MessageType, RecordDict
from flwr.serverapp import Grid

from flwr_fsm.errors import QuorumError
from flwr_fsm.strategies.links import GridLink, wait_for_nodes

WHICH_PARTITION = "flwr-fsm partition"
"""The group of the query that `tell_partition` answers."""


def tell_partition(message: Message, context: Context) -> Message:
    """Reply with a simulated node's place among the others."""
    place = {key: context.node_config[key] for key in ("partition-id", "num-partitions")}
    return Message(RecordDict({"node": ConfigRecord({**place})}), reply_to=message)


def nodes_in_order(grid: Grid, timeout: float = 300.0) -> list[int]:
    """Wait for all nodes of a simulation, and return their ids by partition."""
    link = GridLink(grid, timeout)
    nodes: dict[object, int] = {}
    count = 1
    while len(nodes) < count:
        new = set(wait_for_nodes(link, count, timeout)).difference(nodes.values())
        known = len(nodes)
        queries = [
            Message(RecordDict(), n, MessageType.QUERY, group_id=WHICH_PARTITION) for n in new
        ]
        for reply in link.send(queries):
            if reply.has_error():
                raise QuorumError(f"a simulated node could not start: {reply.error.reason}")
            place = reply.content.config_records["node"]
            nodes[place["partition-id"]] = reply.metadata.src_node_id
            count = int(str(place["num-partitions"]))
        if len(nodes) == known:
            raise QuorumError(f"only {known} simulated nodes answered within {timeout:g} s")
    return [nodes[partition] for partition in range(count)]

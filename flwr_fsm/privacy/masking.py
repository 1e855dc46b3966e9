"""Whether a round of SecAgg+ will hide a site's reply. The server picks all of its parameters."""

from flwr.app import Context, Message, MessageType

from flwr_fsm.errors import WireError
from flwr_fsm.flower_internals import secagg_round
from flwr_fsm.wire import masked

UNMASKED = "this request does not come under it"


def exposure(message: Message, context: Context) -> str | None:
    """Return why the server could read the reply to this stage of SecAgg+, or None if it cannot."""
    if message.metadata.message_type != MessageType.TRAIN:  # Flower's mod lets it pass.
        return UNMASKED
    now = secagg_round(message, context)
    if now.threshold < masked.MIN_SITES or 2 * now.threshold <= now.shares:
        return (
            f"a threshold of {now.threshold} among {now.shares} sites is not a majority "
            f"of {masked.MIN_SITES} or more"
        )
    if len(set(now.peers)) < max(len(now.peers), now.threshold - 1):
        return "too few other sites would mask its reply"
    if now.encoding != (1.0, 1.0, masked.RANGE, masked.MODULUS):
        return "the weight, clipping range, quantization or modulus is not flwr-fsm's"
    return None


def check_unmasking(message: Message, context: Context) -> None:
    """Refuse a last stage that would open one site's reply. Flower's mod would answer it."""
    now = secagg_round(message, context)
    named = [*now.survivors, *now.dropouts]
    if len(set(named)) < len(named) or message.metadata.dst_node_id in now.dropouts:
        raise WireError("the request names a site twice, or this site as gone, to unmask its reply")

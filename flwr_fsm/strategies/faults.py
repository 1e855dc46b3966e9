"""The failures that asking again cannot mend, and what mends each."""

import re

from flwr_fsm import wire
from flwr_fsm.flower_internals import APP_NOT_LOADED, NO_HANDLER, error_text

_ADD_MOD = "give its ClientApp mods=[flwr_fsm.SelectionMod()]"
_FIXES = {
    wire.REFUSED: "",  # These name the fix themselves.
    "does not name its records under": "",
    "a census needs facility location": "",
    "does not define `sums`": "",
    "of the flwr-fsm format": "install the server's release of flwr-fsm at the site",
    NO_HANDLER: "add app.train()(flwr_fsm.clients.answer) to its ClientApp",
    APP_NOT_LOADED: "install flwr-fsm where its SuperNode runs, or see that node's log",
}
_FOREIGN = re.compile(r"(<class ')?KeyError")
"""How a train function fails on a request that is not its own. Ours keep their errors in."""


def lasting(failure: wire.Failure) -> str | None:
    """Return the reason with its fix if the same request would fail again, and else None.

    The words are the site's own, so they may spare that site a request, and decide nothing else.
    """
    if failure.kind != "error":
        return None
    fixes = [fix for words, fix in _FIXES.items() if words in failure.reason]
    text = error_text(failure.reason)
    if fixes:
        return f"{text}. To fix it, {fixes[0]}" if fixes[0] else text
    if _FOREIGN.match(failure.reason):
        return f"its app took the request for training ({text}). To fix it, {_ADD_MOD}"
    return None

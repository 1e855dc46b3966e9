"""Which questions a site answers. Only its node config says so, and never a request."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from flwr_fsm.errors import InputError, RefusalError, check_word
from flwr_fsm.wire import Topic

_SERVED = {
    "ranks": ("ProportionalGreedy", "FedCG", "RobustFSM"),
    "counts": ("Census",),
    "sums": ("FederatedGreedy",),
}
KINDS = tuple(_SERVED)
PERMISSIONS = ("fsm-allow", "fsm-secure-only", "fsm-epsilon")
"""The keys that decide whether a question is answered, and have no bearing on the answer."""
POLICY_KEYS = (*PERMISSIONS, "fsm-unit-column", "fsm-max-weight")


@dataclass(frozen=True)
class Policy:
    """What a site has agreed to. docs/site.md describes each setting."""

    allow: tuple[str, ...] = ("ranks",)
    secure_only: bool = False
    epsilon: float | None = None
    """The total, over all runs."""
    unit_column: str | None = None
    max_weight: float | None = None

    @classmethod
    def read(cls, node_config: Mapping[str, Any]) -> "Policy":
        """Return the policy of a node config. A setting that is unclear is an error."""
        epsilon = _positive(node_config, "fsm-epsilon")
        listed = str(node_config.get("fsm-allow", "counts" if epsilon else "ranks")).split(",")
        words = {check_word("kind in fsm-allow", e.strip(), KINDS) for e in listed if e.strip()}
        words |= {"counts"} if "sums" in words else set()
        if not isinstance(secure_only := node_config.get("fsm-secure-only", False), bool):
            raise InputError(f"fsm-secure-only takes true or false, unquoted, not {secure_only!r}")
        unit_column = node_config.get("fsm-unit-column")
        if unit_column is not None and not (unit_column and isinstance(unit_column, str)):
            raise InputError(f"fsm-unit-column takes a name in quotes, not {unit_column!r}")
        allow = tuple(kind for kind in KINDS if kind in words)
        max_weight = _positive(node_config, "fsm-max-weight")
        return cls(allow, secure_only, epsilon, unit_column, max_weight)

    @property
    def strategies(self) -> list[str]:
        """The names of those that the site answers."""
        if self.epsilon:
            return ["Census with an epsilon"] if "counts" in self.allow else []
        return [name for kind in self.allow for name in _SERVED[kind]]

    def weight_bound(self, weighted: bool | None) -> float:
        """Return the most weight that counts under noise, which a site with weights must say."""
        if weighted and self.max_weight is None:
            raise RefusalError(
                "its records have weights, which noise can hide only up to a bound. The site would "
                "have to set fsm-max-weight"
            )
        return self.max_weight or 1.0

    def admit(self, topic: Topic, exposure: str | None) -> None:
        """Refuse a question that is ruled out, and name every setting that stands in its way.

        `exposure` says why the server could read the reply, and is None if SecAgg+ will mask it.
        """
        reasons = []
        if self.epsilon and not topic.epsilon:
            reasons.append(
                "it answers only a census with noise. Run Census with an epsilon of at most "
                f"{self.epsilon:g}, or the site would have to remove fsm-epsilon"
            )
        # Without fsm-epsilon, ranks would be allowed by default.
        if topic.kind not in self.allow and not (reasons and topic.kind == "ranks"):
            wanted = ",".join(kind for kind in KINDS if kind in (*self.allow, topic.kind))
            also = " (FederatedGreedy needs sums as well)" * (topic.kind == "counts")
            reasons.append(
                f"it does not disclose {topic.kind}. "
                f"The site would have to set fsm-allow='{wanted}'{'' if topic.epsilon else also}"
            )
        if self.secure_only and exposure:
            reasons.append(
                f"it answers only under SecAgg+, and {exposure}. Run with secure_aggregation=True, "
                "or the site would have to remove fsm-secure-only"
            )
        if reasons:
            raise RefusalError(". Also, ".join(reasons))

    def __str__(self) -> str:
        kinds = "counts with noise" if self.epsilon else ", ".join(self.allow)
        return kinds + ", only under SecAgg+" * self.secure_only


def _positive(node_config: Mapping[str, Any], key: str) -> float | None:
    value = node_config.get(key)
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < math.inf:
        raise InputError(f"{key} takes a finite number above 0, unquoted, not {value!r}")
    return float(value)

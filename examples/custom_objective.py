"""Where should sensors go, within a budget, if each of three utilities keeps its leaks secret?

    python examples/custom_objective.py

An objective needs only `num_items` and `value`. This one counts the minutes of warning gained.
"""

import numpy as np
import pandas as pd

from flwr_fsm import Objective, select
from flwr_fsm.objectives import check_objective

rng = np.random.default_rng(0)
masts = pd.DataFrame(rng.uniform(0, 10, (40, 2)), columns=["x", "y"])
masts["id"] = [f"mast-{number}" for number in range(len(masts))]
masts["price"] = rng.integers(1, 5, len(masts))


class EarlyWarning(Objective):
    """A leak spreads 1 km in 10 minutes. After 30 minutes someone would report it anyway."""

    num_items = len(masts)

    def __init__(self, leaks):
        self.minutes = 10 * np.linalg.norm(leaks[:, None] - masts[["x", "y"]].to_numpy(), axis=2)

    def value(self, selection):
        return float(np.mean(30 - self.minutes[:, selection].min(axis=1, initial=30)))


centres = {"harbour": (2, 2), "old town": (8, 3), "hills": (5, 8)}
utilities = {name: EarlyWarning(rng.normal(at, 1, (200, 2))) for name, at in centres.items()}
print("Check:", check_objective(utilities["harbour"]))

result = select(masts, utilities, rank=6, cost_column="price", budget=10)
print(result)

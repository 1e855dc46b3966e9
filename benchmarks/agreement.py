"""Objective values beside submodlib-py's and apricot-select's, where the definition is the same.

Each library makes its own greedy selection, and we evaluate every prefix of it. The figure is the
largest relative difference.
"""

import warnings

import numpy as np

from benchmarks.harness import Row, call_apart, rivals_python

ITEMS, RECORDS, RANK, TOLERANCE = 120, 300, 15, 1e-5


class Inputs:
    def __init__(self):
        rng = np.random.default_rng(0)
        self.kernel, self.weights = rng.random((RECORDS, ITEMS)), rng.random(RECORDS)
        self.covers, self.chances = self.kernel > 0.95, self.kernel**8
        points = rng.normal(size=(ITEMS, 8))
        self.square = np.exp(-((points[:, None] - points) ** 2).sum(axis=2) / 16)
        self.labelled = self.kernel[:ITEMS, :3] / 2
        features = rng.random((ITEMS, 20))  # scaled to [0, 1] below, as submodlib would
        self.features = (features - features.min(axis=0)) / np.ptp(features, axis=0)


def theirs():
    """Return each library function's selection, and the value of each prefix."""
    import apricot
    import submodlib
    from submodlib_cpp import FeatureBased as Mode

    warnings.simplefilter("ignore")
    given, runs = Inputs(), {}
    weights, features = given.weights.tolist(), given.features.tolist()
    sets = [set(np.flatnonzero(column).tolist()) for column in given.covers.T]
    for name, function in {
        "facility location": submodlib.FacilityLocationFunction(
            ITEMS, "dense", True, RECORDS, given.kernel
        ),
        "conditioned facility location": submodlib.FacilityLocationConditionalGainFunction(
            ITEMS, 3, given.square, given.labelled
        ),
        "weighted coverage": submodlib.SetCoverFunction(ITEMS, sets, RECORDS, weights),
        "probabilistic coverage": submodlib.ProbabilisticSetCoverFunction(
            ITEMS, given.chances.T.tolist(), RECORDS, weights
        ),
        "weighted features, sqrt": submodlib.FeatureBasedFunction(
            ITEMS, features, 20, False, weights[:20], Mode.squareRoot
        ),
        "weighted features, log": submodlib.FeatureBasedFunction(
            ITEMS, features, 20, False, weights[:20], Mode.logarithmic
        ),
    }.items():
        chosen = [item for item, _ in function.maximize(RANK, "NaiveGreedy", show_progress=False)]
        values = [function.evaluate(set(chosen[: size + 1])) for size in range(RANK)]
        runs[name] = "submodlib", chosen, values
    for name, (kind, settings, data) in {
        "square facility location": ("FacilityLocation", ["precomputed"], given.square),
        "saturated coverage": ("SaturatedCoverage", ["precomputed", 0.1], given.square),
        "coverage": ("MaxCoverage", [], given.covers.T.astype(float, order="C")),
        "features, sqrt": ("FeatureBased", ["sqrt"], given.features),
        "features, log": ("FeatureBased", ["log"], given.features),
    }.items():
        selector = getattr(apricot, f"{kind}Selection")(RANK, *settings, optimizer="naive").fit(
            data
        )
        runs[name] = "apricot", selector.ranking.tolist(), selector.gains.cumsum().tolist()
    return runs


def ours():
    from flwr_fsm import objectives

    given = Inputs()
    return {
        "facility location": objectives.FacilityLocation(given.kernel),
        "conditioned facility location": objectives.FacilityLocation(
            given.square, baseline=given.labelled.max(axis=1)
        ),
        "weighted coverage": objectives.Coverage(given.covers, given.weights),
        "probabilistic coverage": objectives.ProbabilisticCoverage(given.chances, given.weights),
        "weighted features, sqrt": objectives.FeatureBased(given.features, given.weights[:20]),
        "weighted features, log": objectives.FeatureBased(
            given.features, given.weights[:20], "log"
        ),
        "square facility location": objectives.FacilityLocation(given.square),
        "saturated coverage": objectives.SaturatedCoverage(given.square, saturation=0.1),
        "coverage": objectives.Coverage(given.covers),
        "features, sqrt": objectives.FeatureBased(given.features),
        "features, log": objectives.FeatureBased(given.features, concave="log"),
    }


def run():
    runs, gaps = call_apart(theirs, python=rivals_python()), {}
    for name, objective in ours().items():
        library, chosen, values = runs[name]
        own = np.array([objective.value(chosen[: size + 1]) for size in range(RANK)])
        gaps.setdefault(library, []).append(np.abs(own / values - 1).max())
    for library, found in gaps.items():
        goal = f"< {TOLERANCE:g}", max(found) < TOLERANCE
        yield Row(f"{len(found)} objectives", f"{max(found):.1g}", library, "", *goal)

"""Do objective values agree with submodlib-py and apricot-select where the definition is the same?

    pip install submodlib-py apricot-select
    python benchmarks/agreement.py

Each library makes its own greedy selection, and we evaluate every prefix of it.
"""

import sys
import warnings

import apricot
import numpy as np
import submodlib
from submodlib_cpp import FeatureBased as Mode

from flwr_fsm import objectives as ours

ITEMS, RECORDS, RANK = 120, 300, 15


def submodlib_run(function):
    chosen = [item for item, _ in function.maximize(RANK, "NaiveGreedy", show_progress=False)]
    return chosen, [function.evaluate(set(chosen[: size + 1])) for size in range(RANK)]


def apricot_run(selector, data):
    selector.fit(data)
    return selector.ranking, selector.gains.cumsum()


def pairs():
    """Yield a name, our objective, and a library's selection with its running values."""
    rng = np.random.default_rng(0)
    kernel, weights = rng.random((RECORDS, ITEMS)), rng.random(RECORDS)
    covers, chances = kernel > 0.95, kernel**8
    points = rng.normal(size=(ITEMS, 8))
    square = ours.Metric(points, "euclidean").similarity(points).astype(float)
    private = kernel[:ITEMS, :3] / 2
    features = rng.random((ITEMS, 20))
    features = (features - features.min(axis=0)) / np.ptp(features, axis=0)  # submodlib does so too

    function = submodlib.FacilityLocationFunction(ITEMS, "dense", True, RECORDS, kernel)
    yield "submodlib facility location", ours.FacilityLocation(kernel), submodlib_run(function)
    function = submodlib.FacilityLocationConditionalGainFunction(ITEMS, 3, square, private.copy())
    conditioned = ours.FacilityLocation(square, baseline=private.max(axis=1))
    yield "submodlib conditional gain", conditioned, submodlib_run(function)
    sets = [set(np.flatnonzero(column).tolist()) for column in covers.T]
    function = submodlib.SetCoverFunction(ITEMS, sets, RECORDS, weights.tolist())
    yield "submodlib set cover", ours.Coverage(covers, weights), submodlib_run(function)
    function = submodlib.ProbabilisticSetCoverFunction(
        ITEMS, chances.T.tolist(), RECORDS, weights.tolist()
    )
    probabilistic = ours.ProbabilisticCoverage(chances, weights)
    yield "submodlib probabilistic cover", probabilistic, submodlib_run(function)
    for concave, mode in {"sqrt": Mode.squareRoot, "log": Mode.logarithmic}.items():
        function = submodlib.FeatureBasedFunction(
            ITEMS, features.tolist(), 20, False, weights[:20].tolist(), mode
        )
        weighted = ours.FeatureBased(features, weights[:20], concave)
        yield f"submodlib feature-based, {concave}", weighted, submodlib_run(function)
        run = apricot_run(apricot.FeatureBasedSelection(RANK, concave, optimizer="lazy"), features)
        yield f"apricot feature-based, {concave}", ours.FeatureBased(features, None, concave), run
    run = apricot_run(apricot.FacilityLocationSelection(RANK, "precomputed"), square)
    yield "apricot facility location", ours.FacilityLocation(square), run
    run = apricot_run(
        apricot.SaturatedCoverageSelection(RANK, "precomputed", 0.1, optimizer="naive"), square
    )
    yield "apricot saturated coverage", ours.SaturatedCoverage(square, saturation=0.1), run
    run = apricot_run(
        apricot.MaxCoverageSelection(RANK, optimizer="lazy"), covers.T.astype(float, order="C")
    )
    yield "apricot max coverage", ours.Coverage(covers), run


def main():
    warnings.simplefilter("ignore")
    print(f"{'':<32}{'relative difference':>20}{'our greedy / theirs':>21}")
    worst = 0.0
    for name, objective, (chosen, values) in pairs():
        own = np.array([objective.value(chosen[: size + 1]) for size in range(RANK)])
        difference = np.abs(own / values - 1).max()
        worst = max(worst, difference)
        print(f"{name:<32}{difference:20.1e}{ours.greedy(objective, RANK).value / own[-1]:21.4f}")
    sys.exit(None if worst < 1e-5 else "the values disagree")


if __name__ == "__main__":
    main()

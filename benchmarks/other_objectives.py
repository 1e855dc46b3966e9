"""Greedy on the other objectives beside submodlib or apricot, on one thread.

Rank 100, on random inputs. Each library gets its input in its own form, outside the timing. Any
compiling that apricot does within a fit counts.
"""

import warnings

import numpy as np
from scipy import sparse

from benchmarks.harness import best_times, call_apart, faster, rivals_python, threads

RANK = 100


class Inputs:
    """Each is items × whatever the objective counts."""

    def __init__(self):
        rng = np.random.default_rng(0)
        features = rng.random((20_000, 64)) ** 4  # scaled to [0, 1] below, as submodlib would
        self.features = (features - features.min(axis=0)) / np.ptp(features, axis=0)
        self.words = sparse.csr_matrix(
            sparse.random_array((20_000, 20_000), density=0.003, rng=rng)
        )
        self.covers = (self.words > 0).astype(float)
        self.chances = rng.random((3_000, 3_000)) ** 8 / 10
        self.square = (self.chances + self.chances.T)[:800, :800] / 2


def time_of(work):
    """Return the seconds that `work` takes, and the selection."""
    results = []
    [seconds] = best_times(lambda: results.append(work()), repeats=1)
    return seconds, list(map(int, results[0]))


def theirs():
    import apricot
    import submodlib
    from submodlib_cpp import FeatureBased as Mode

    def lazily(kind, *args):
        chosen = kind(*args).maximize(RANK, "LazyGreedy", show_progress=False)
        return [item for item, _ in chosen]

    warnings.simplefilter("ignore")
    given = Inputs()
    features, chances = given.features.tolist(), given.chances.tolist()
    sets = [set(row) for row in given.covers.tolil().rows]
    works = {
        "FeatureBased, 20,000 × 64": {
            "apricot": lambda: apricot.FeatureBasedSelection(RANK).fit(given.features).ranking,
            "submodlib": lambda: lazily(
                submodlib.FeatureBasedFunction, 20_000, features, 64, False, None, Mode.squareRoot
            ),
        },
        "FeatureBased, sparse 20,000 × 20,000": {
            "apricot": lambda: apricot.FeatureBasedSelection(RANK).fit(given.words).ranking
        },
        "Coverage, sparse 20,000 × 20,000": {  # apricot is slower here
            "submodlib": lambda: lazily(submodlib.SetCoverFunction, 20_000, sets, 20_000),
        },
        "ProbabilisticCoverage, 3,000 × 3,000": {
            "submodlib": lambda: lazily(
                submodlib.ProbabilisticSetCoverFunction, 3_000, chances, 3_000
            )
        },
        "SaturatedCoverage, 800 × 800": {
            "apricot": lambda: (
                apricot.SaturatedCoverageSelection(RANK, "precomputed", 0.1)
                .fit(given.square)
                .ranking
            )
        },
    }
    return {
        case: min((*time_of(work), name) for name, work in rivals.items())
        for case, rivals in works.items()
    }


def run():
    from flwr_fsm import objectives

    given = Inputs()
    builders = (
        lambda: objectives.FeatureBased(given.features),
        lambda: objectives.FeatureBased(given.words),
        lambda: objectives.Coverage(given.covers.T),
        lambda: objectives.ProbabilisticCoverage(given.chances.T),
        lambda: objectives.SaturatedCoverage(given.square, saturation=0.1),
    )
    with threads(1):
        rivals = call_apart(theirs, python=rivals_python())
        for build, (case, (seconds, chosen, name)) in zip(builders, rivals.items(), strict=True):
            [ours] = best_times(lambda build=build: objectives.greedy(build(), RANK), repeats=2)
            share = objectives.greedy(build(), RANK).value / build().value(chosen)
            yield faster(f"{case}, at {share:.1%} of its value", ours, name, seconds, target=2)

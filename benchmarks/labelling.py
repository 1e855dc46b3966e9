"""The accuracy of a classifier that is trained on the 200 PathMNIST images chosen to label.

The catalogue is a uniform sample of 2,000 images. Five hospitals hold 250 to 4,000 others, each
with its own mix of the nine tissues (Dirichlet, α = 0.3), and as many again are held out. Selection
sees only ResNet embeddings, and no label. The classifier is logistic regression on the same
embeddings. Each figure is the mean of 20 seeds, ± its standard error.
"""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from benchmarks.harness import Row, data_path
from flwr_fsm import select
from flwr_fsm.data.datasets.downloads import read_pathmnist
from flwr_fsm.data.datasets.images import slide_features

ITEMS, RANK, SEEDS = 2000, 200, 20
SIZES, ALPHA = (4000, 2000, 1000, 500, 250), 0.3
METHODS = {
    "Catalogue only": {"strategy": "catalogue-only"},
    "Pooled greedy": {"strategy": "pooled"},
    "FederatedGreedy": {},
    "Census, with ε = 1": {"epsilon": 1},
}


def deal(labels, rng):
    """Return the rows of the catalogue, of each hospital, and of all that is held out."""
    free = np.ones(len(labels), bool)
    free[catalogue := rng.choice(len(labels), ITEMS, replace=False)] = False
    halves = []
    for size in SIZES:
        chances = free * rng.dirichlet(np.full(9, ALPHA))[labels]
        rows = rng.choice(len(labels), 2 * size, replace=False, p=chances / chances.sum())
        free[rows] = False
        halves.append(np.split(rng.permutation(rows), 2))
    sites, held_out = zip(*halves, strict=True)
    return catalogue, sites, np.concatenate(held_out)


def trial(features, labels, seed):
    """Yield each method's accuracy and rounds, a random pick's first."""
    catalogue, sites, held_out = deal(labels, np.random.default_rng(seed))

    def accuracy(rows):
        model = LogisticRegression(C=100, max_iter=1000).fit(features[rows], labels[rows])
        return model.score(features[held_out], labels[held_out])

    yield accuracy(catalogue[:RANK]), 0
    inputs = features[catalogue], [features[rows] for rows in sites], RANK
    for options in METHODS.values():
        result = select(*inputs, metric="cosine", seed=seed, verbose=False, **options)
        yield accuracy(catalogue[result.indices]), result.rounds


def run():
    images, labels = read_pathmnist(data_path("pathmnist.npz").parent)
    features = normalize(slide_features(images))
    accuracies, rounds = np.transpose([list(trial(features, labels, s)) for s in range(SEEDS)])
    for name, own, taken in zip(["Random", *METHODS], accuracies, rounds, strict=True):
        error = own.std(ddof=1) / np.sqrt(SEEDS)
        result = f"rounds: {taken.mean():.2g}" if taken.any() else ""
        yield Row(name, f"{own.mean():.3f} ± {error:.3f}", "", result)

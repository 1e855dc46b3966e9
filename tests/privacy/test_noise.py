"""The noise is as loud as its epsilon claims. It takes no seed, so each test says how often it
would fail by chance."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import beta

from flwr_fsm import FacilityLocation, HonestClient
from flwr_fsm.data.catalogue import Catalogue
from flwr_fsm.privacy import noise
from flwr_fsm.protocols.bounded import Bounds
from flwr_fsm.protocols.census.denoise import noise_variance
from tests.privacy.asking import ask, census, site_config, with_mod

DRAWS = 2000
NEIGHBOURS = {  # What the last unit adds to two records at item 0, and how it is bounded.
    "a record": ([1.0], {"weighted": False}),
    "a heavy record": ([1e6], {}),
    "a patient": ([0.5, 3, 7], {"units": True, "max_weight": 2}),
}


def audited_epsilon(added, units=False, **bounds):
    """Return a lower bound on the privacy loss, which is too high once in 10⁷ audits."""
    outputs = []
    for weights in ([2.0, 2.0], [2.0, 2.0, *added]):
        weights = np.ones(len(weights)) if "weighted" in bounds else weights
        client = HonestClient(FacilityLocation(np.ones((len(weights), 1)), weights))
        client.bounds = Bounds(np.arange(len(weights)).clip(0, 2) if units else None, **bounds)
        outputs.append(np.array([client.sums(census(1.0, 1), None)[0] for _ in range(DRAWS)]))
    without, within = (np.count_nonzero(each >= 2.999) for each in outputs)
    least = beta.ppf(5e-8, within, DRAWS - within + 1)
    return np.log(least / beta.isf(5e-8, without + 1, DRAWS - without))


@pytest.mark.parametrize("case", NEIGHBOURS)
def test_an_audit_on_neighbouring_datasets_finds_no_more_than_epsilon(case):
    added, bounds = NEIGHBOURS[case]
    assert 0.1 < audited_epsilon(added, **bounds) <= 1


@pytest.mark.parametrize("case", ["a record", "a patient"])
def test_the_audit_fails_when_the_noise_is_halved(case, monkeypatch):
    laplace = noise._laplace
    monkeypatch.setattr(noise, "_laplace", lambda ticks, epsilon: laplace(ticks, 2 * epsilon))
    added, bounds = NEIGHBOURS[case]
    assert audited_epsilon(added, **bounds) > 1


@pytest.mark.parametrize(("resolution", "variance"), [(1, noise_variance(0.5)), (2**20, 8)])
def test_the_noise_has_the_variance_that_the_server_assumes(resolution, variance):
    counts = noise.noised(np.full(20_000, 3 * resolution), resolution, 0.5)
    assert counts.mean() == pytest.approx(3, abs=0.15)  # Both are over six deviations.
    assert counts.var() == pytest.approx(variance, rel=0.1)


def test_a_membership_attack_succeeds_without_epsilon_and_not_with_it(tmp_path):
    """The server's catalogue is 2,000 people, of whom it guesses which half are at the site."""
    people = np.random.default_rng(0).normal(size=(2000, 8))
    members = np.arange(len(people)) % 2 == 0
    members[1] = True  # With most items counted, the exact reply is one whole vector too.
    np.save(tmp_path / "people.npy", people[members])
    catalogue = Catalogue(tuple(range(len(people))), people, "euclidean")

    def accuracy(asked_epsilon, **policy):
        config = site_config(tmp_path, data=str(tmp_path / "people.npy"), **policy)
        asked = census(asked_epsilon, len(people))
        replies = [ask(config, asked, catalogue=catalogue, run=n, seed=n) for n in range(5)]
        return np.mean((np.mean(replies, axis=0) > 0.5) == members)

    assert accuracy(None, allow="counts") == 1
    best_possible = np.exp(0.5) / (1 + np.exp(0.5))  # 0.62, however often it asks.
    assert accuracy(0.5, epsilon=0.5) < best_possible + 0.06  # 5.5 deviations


def test_a_noised_reply_has_one_size_whatever_the_counts(tmp_path):
    app = with_mod(lambda context: HonestClient(FacilityLocation(np.zeros((3, 4)))))
    assert ask(site_config(tmp_path, epsilon=1e9), census(1e9), app).tolist() == [0] * 4


WEIGHTS = st.floats(0, 1e300) | st.floats(0, 3)
RECORD = st.tuples(st.integers(0, 3), st.integers(0, 2), WEIGHTS)


@given(st.lists(RECORD, min_size=1, max_size=30), st.floats(1e-3, 1e3), st.booleans())
def test_one_unit_moves_the_counts_by_one_at_most(records, max_weight, grouped):
    items, units, weights = map(np.array, zip(*records, strict=True))
    units = units if grouped else np.arange(len(units))

    def ticks(rows):
        bounds = Bounds(units[rows] if grouped else None, max_weight)
        return bounds.ticks(FacilityLocation(np.eye(4)[items[rows]], weights[rows]))

    gone = units == units[0]
    moved = np.abs(ticks(slice(None)) - ticks(~gone)).sum() / Bounds().resolution
    assert moved <= 1
    assert moved == pytest.approx(min(weights[gone].sum() / max_weight, 1), abs=1e-4)


def test_opendp_adds_up_the_losses_and_ten_tenths_fit_into_one():
    assert 1 - 1e-6 < noise.total_loss([0.1] * 10) <= 1
    assert noise.total_loss([0.1, 0.2]) <= 0.3 < noise.total_loss([0.1, 0.2, 1e-6])

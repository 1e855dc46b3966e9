"""At a site with a budget, no catalogue makes one record show in anything but the counts."""

import numpy as np
import pandas as pd
import pytest

from flwr_fsm import load_catalogue, wire
from flwr_fsm.clients.site import SiteError
from flwr_fsm.data.catalogue import Catalogue
from flwr_fsm.errors import RefusalError
from tests.privacy.asking import COUNTS, EXACT, ITEMS, RECORDS, ask, census, send, site_config

MANY = pd.concat([RECORDS.assign(weights=1.0, unit=range(5 * n, 5 * n + 5)) for n in range(4)])


def probe(metric, features=ITEMS, columns=("x", "y"), **options):
    return Catalogue((0, 1, 2, 3), np.array(features, float), metric, columns, **options)


PROBES = {  # A catalogue, and the one record that would fail under it.
    "missing": (probe("euclidean"), {"x": np.nan}),
    "text": (probe("euclidean"), {"y": "unknown"}),
    "infinite": (probe("manhattan"), {"y": np.inf}),
    "zero": (probe("cosine"), {"x": 0, "y": 0}),
    "next to zero": (probe("cosine"), {"x": 1e-200, "y": 0}),
    "over 90": (probe("haversine"), {"x": 91}),
    "overflow": (probe("standardized", ITEMS * 1e-150), {"x": 1e9}),
    "tiny scale": (probe("euclidean", scale=1e-35), {"x": 1e9}),
    "by position": (probe("euclidean", np.c_[ITEMS], None), {"x": np.nan}),
    "weight": (probe("euclidean"), {"weights": -1}),
    "huge weight": (probe("euclidean"), {"weights": 1.7e308}),
    "no unit": (probe("euclidean"), {"unit": None}),
}


def observed(folder, records, catalogue, **settings):
    """Return the roll call's answer and the counts, which are next to exact."""
    folder.mkdir()
    config = site_config(
        folder, records, epsilon=EXACT, unit_column="unit", max_weight=1, **settings
    )
    introduction = send(config, wire.RollCall(catalogue.to_arrays()), catalogue=catalogue)
    counts, _ = send(config, census(EXACT), catalogue=catalogue)
    return [each.tolist() for each in introduction], counts


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", PROBES)
def test_one_odd_record_causes_no_error_and_moves_the_counts_by_one_at_most(tmp_path, name):
    catalogue, odd = PROBES[name]
    record = pd.DataFrame([{"x": 1.5, "y": 1.5, "weights": 1.0, "unit": 99} | odd])
    without = observed(tmp_path / "without", MANY, catalogue)
    within = observed(tmp_path / "within", pd.concat([record, MANY]), catalogue)
    assert without[0] == within[0]
    assert np.abs(without[1] - within[1]).sum() < 1.01


@pytest.mark.parametrize("change", [{"x": np.nan}, {"x": 1e6}, {"weights": 0}])
def test_a_site_of_which_no_record_counts_answers_like_any_other(tmp_path, change):
    _, counts = observed(tmp_path / "site", MANY.assign(**change), probe("euclidean"))
    assert counts == pytest.approx([0] * 4, abs=0.01)


def test_columns_are_not_judged_by_their_values(tmp_path):
    """Elsewhere a column of distinct whole numbers passes for ids, until one record repeats."""
    records = pd.DataFrame({"age": range(1, 9), "dose": np.linspace(0.1, 0.9, 8), "unit": range(8)})
    _, counts = observed(tmp_path / "site", records, probe("euclidean", np.c_[ITEMS], None))
    assert counts == pytest.approx([5, 3, 0, 0], abs=0.01)


def test_the_limit_on_pairs_does_not_give_the_number_of_records_away(tmp_path, monkeypatch):
    monkeypatch.setattr("flwr_fsm.data.records.MAX_PAIRS", 4 * 4)
    assert ask(site_config(tmp_path, epsilon=EXACT), census(EXACT)).tolist() == COUNTS


@pytest.mark.parametrize("column", ["unit", "weights", "absent"])
def test_a_column_that_cannot_be_a_feature_fails_without_a_kind(tmp_path, column):
    with pytest.raises(SiteError, match=r"^the site failed; the cause is in its own log$"):
        catalogue = probe("euclidean", columns=("x", column))
        observed(tmp_path / "site", MANY, catalogue, weight_column="weights")


def test_a_long_table_needs_the_sites_own_catalogue(tmp_path):
    pairs = pd.DataFrame({"user": ["u", "u", "v"], "item": ["a", "b", "b"], "rating": [5, 1, 2]})
    (path := tmp_path / "items.csv").write_text("id\na\nb\nc\nd\n")
    config, catalogue = site_config(tmp_path, pairs, epsilon=EXACT), load_catalogue(path)
    with pytest.raises(RefusalError, match="fsm-catalogue"):
        ask(config, census(EXACT), catalogue=catalogue)
    config["fsm-catalogue"] = str(path)
    assert ask(config, census(EXACT), catalogue=catalogue).tolist() == [1, 1, 0, 0]


def test_another_objective_is_refused_before_it_can_fail_on_a_value(tmp_path):
    with pytest.raises(RefusalError, match="fsm-objective"):
        ask(site_config(tmp_path, -RECORDS, epsilon=1, objective="feature-based"), census(1.0))

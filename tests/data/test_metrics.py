"""The default metric follows from what the features are."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.decomposition import PCA

from flwr_fsm.data.catalogue import Catalogue, load_catalogue
from flwr_fsm.data.layout import Layout
from flwr_fsm.errors import InputError

RNG = np.random.default_rng(0)
NORMAL, UNIFORM = RNG.normal(size=(200, 64)), RNG.random((200, 64))
CANCER, DIGITS = load_breast_cancer(as_frame=True).data[:200], load_digits().data[:200]
PEOPLE = pd.DataFrame({"age": 40 + 3 * NORMAL[:, 0], "job": RNG.choice(40, 200).astype(str)})
ONE_HOT = pd.get_dummies(PEOPLE, dtype=float)
EVERY_COLUMN = Layout(feature_columns="*")

KINDS = {
    "standardized": [
        CANCER,
        CANCER.assign(u=UNIFORM[:, 0], v=UNIFORM[:, 1], w=UNIFORM[:, 2]),
        np.tile(CANCER, 4),
        load_wine().data,
        ONE_HOT,
        ONE_HOT.to_numpy(),
        pd.DataFrame({"age": 15 * NORMAL[:, 0], "children": NORMAL[:, 1]}),
        np.c_[np.arange(200) + 0.5, NORMAL],
    ],
    "cosine": [
        DIGITS,
        pd.DataFrame(DIGITS[:, 10:30]).add_prefix("pixel"),
        PCA(40, random_state=0).fit_transform(DIGITS),
        NORMAL,
        NORMAL[:, :16],
        NORMAL.clip(0),
        RNG.normal(size=(200, 512)).clip(0) * np.geomspace(0.02, 1, 512),
        UNIFORM[:, :6] / np.linalg.norm(UNIFORM[:, :6], axis=1, keepdims=True),
        pd.DataFrame({"embedding": list(UNIFORM[:, :6])}),
    ],
    "euclidean": [
        UNIFORM[:, :2],
        pd.DataFrame({"x": 30 * UNIFORM[:, 0], "y": UNIFORM[:, 1]}),
        pd.DataFrame({"point": list(UNIFORM[:, :2])}),
        pd.DataFrame(UNIFORM[:, :40], columns=[a + b for a in "abcde" for b in "stuvwxyz"]),
        290 + NORMAL,
    ],
    "haversine": [
        pd.DataFrame(UNIFORM[:, :2], columns=names)
        for names in (["lat", "lon"], ["Longitude", "Latitude"], ["pickup_lat", "pickup_lng"])
    ],
}
CASES = [(metric, each) for metric, tables in KINDS.items() for each in tables]


@pytest.mark.parametrize(("metric", "features"), CASES)
def test_the_default(metric, features):
    assert load_catalogue(features, layout=EVERY_COLUMN).metric == metric


@given(st.sampled_from(CASES[:-3]), st.integers(0, 99), st.sampled_from([9999, -1e9]))
def test_one_outlier_changes_neither_the_metric_nor_the_scale(case, place, value):
    clean = load_catalogue(case[1], layout=EVERY_COLUMN)
    values = clean.features.copy()
    if abs(value) < 10 * abs(values[:, place % clean.width]).max():
        value *= 1000
    values[place, place % clean.width] = value
    name = clean.table.matrix_name
    source = (
        pd.DataFrame({name: list(values)}) if name else pd.DataFrame(values, columns=clean.columns)
    )
    spoilt = load_catalogue(source, layout=EVERY_COLUMN)
    assert spoilt.metric == clean.metric
    rows = np.delete(clean.features, place, axis=0)
    before, after = (
        np.delete(each.kernel.similarity(each.scaled(rows)), place, axis=1)
        for each in (clean, spoilt)
    )
    assert abs(before - after).max() < 0.05


def test_a_rare_category_weighs_no_more_than_a_common_one():
    catalogue = load_catalogue(ONE_HOT, layout=EVERY_COLUMN)
    expected = ONE_HOT.assign(age=ONE_HOT.age / ONE_HOT.age.std(ddof=0))
    sent = Catalogue.from_arrays(catalogue.to_arrays())
    np.testing.assert_allclose(sent.scaled(ONE_HOT.to_numpy()), expected)
    assert sent.fingerprint == catalogue.fingerprint


@pytest.mark.parametrize(
    ("features", "options", "words"),
    [
        (np.c_[NORMAL, 1000.5 + np.arange(200)], {"metric": "cosine"}, "flat.*'col65' outweighs"),
        (1e4 + NORMAL, {"metric": "cosine"}, "flat.*point the same way"),
        (UNIFORM[:, :2], {"scale": 5000}, "flat.*the scale is 5000"),
        (KINDS["haversine"][0], {"scale": 5}, "km.*degrees"),
        (UNIFORM[:, :3], {"radius": 5}, "a latitude and a longitude"),
        (UNIFORM[:, :2], {"radius": 5, "scale": 5}, "not both"),
    ],
)
def test_refusals(features, options, words):
    with pytest.raises(InputError, match=words):
        load_catalogue(features, **options)

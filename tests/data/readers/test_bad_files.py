"""Bad or ambiguous input gets a message that names the file, the row and the cause."""

import gzip
import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from flwr_fsm.data.catalogue import load_catalogue
from flwr_fsm.data.layout import Layout
from flwr_fsm.data.readers import text_files, workbooks
from flwr_fsm.data.site import load_records
from flwr_fsm.errors import InputError

VALUES = np.random.default_rng(0).random((40, 3))
FRAME = pd.DataFrame(VALUES, columns=["a", "b", "c"])
TOP = "Title\n\nid,a,b,c\np,0.5,1.5,2.5\n\nq,0.1,0.2,0.3\n"


def refused(words):
    return pytest.raises(InputError, match=".*".join(map(re.escape, words)))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (TOP + "r,1.5,,2.5", ["row 7, column 'b'", "missing"]),
        (TOP + "r,1.5,NaN,2.5", ["row 7, column 'b'", "'NaN' is not a finite"]),
        (TOP + "r,inf,1.5,2.5", ["row 7, column 'a'", "'inf' is not a finite"]),
        (TOP + "r,1.5,1.5,#DIV/0!", ["row 7, column 'c'", "#DIV/0!"]),
        (TOP + 'r,"1,234.5",1.5,2.5', ["row 7, column 'a'", "thousands separator"]),
        (TOP + "r,1.5,2.5\ns,1.5,2.5,3.5", ["row 7", "3 cells", "have 4"]),
        (TOP + "r,1.5,2.5,3.5,4.5\ns,1.5,2.5,3.5", ["row 7", "5 cells", "have 4"]),
        (TOP + "p,1.5,2.5,3.5", ["row 7", "duplicate id 'p'", "row 4"]),
        (TOP + ",1.5,2.5,3.5", ["row 7, column 'id'", "missing"]),
        (TOP + "Total,0.6,1.7,2.8", ["row 7", "summary row"]),
        ("a,b\n10%,1.5\n20%,2.5", ["row 2, column 'a'", "'10%'"]),
        ("a,a,b\n0.5,1.5,2.5\n0.1,0.2,0.3", ["2 columns are called 'a'"]),
        ("a;b\n1.234;5\n2.500;7", ["'1.234'", "--decimal"]),
        ("0,1,2\n5,3,8\n1,1,4", ["row 1", "--header or --no-header"]),
        ("p,,\nq,,\nr,1.5,2.5\ns,0.5,1.5\nt,2.5,0.5", ["row 1, column 'col2'", "missing"]),
        ("p,1.5\nq,0.5,1.5\nr,1.5,2.5", ["row 1", "2 cells"]),
        ("p\nq,0.5,1.5\nr,1.5,2.5", ["row 1", "1 cells"]),
        ("p,n/a,n/a\nq,0.5,1.5\nr,1.5,2.5", ["row 1", "'n/a'"]),
        ("p,lost,lost\nq,0.5,1.5\nr,1.5,2.5", ["row 1", "--header or --no-header"]),
        ("p,lost,2.5\nq,0.5,1.5\nr,1.5,2.5", ["row 1", "'lost'"]),
        (",5,3\n1,5,3\n2,5,3", ["row 1", "missing"]),
        ("0,1\n0.5,1.5\n2.5,0.5", ["row 1", "--header or --no-header"]),
        ("country,2019,2020\nUS,1.5,2.5\nDE,0.5,3.5", ["row 1", "--header or --no-header"]),
        ("p\nq,0.5\nr,1.5", ["row 1", "--header or --no-header"]),
        ("apple,red\npear,green\nplum,blue", ["row 1", "--header or --no-header"]),
        ("x\n1,5\n2,5\n3,25", ["row 1", "1 cells"]),
        ('a,b,note\n0.5,1.5,ok\n1.5,2.5,"oops\n2.5,0.5,ok\n', ["row 3", "quotation mark"]),
        ('id,v\np,"[0.5, 1.5]"\nq,"[0.5]"\nr,"[1.5, 2]"', ["row 3, column 'v'", "1 values"]),
        ("id,n,v\np,1.5,[0.5 0.1 ... 1.5]\nq,2.5,[0.2 0.3 ... 2.5]", ["row 2", "cut short"]),
        ("id,n,embedding\np,1.5,AAEC\nq,2.5,AQID", ["row 2, column 'embedding'", "AAEC"]),
        ("id,u,v\np,[0.5 1.5],[1.5 2.]\nq,[2.5 1.5],[3. 2.]", ["'u', 'v'", "--feature-columns"]),
        ("id,lat,lon\np,151.2,-33.9\nq,144.9,-37.8", ["row 2", "swapped"]),
        ("id,a,b\n", ["empty"]),
        ("\n\n", ["empty"]),
        ("", ["empty"]),
    ],
)
def test_text(tmp_path, text, words):
    (tmp_path / "items.csv").write_text(text)
    with refused(["items.csv", *words]):
        load_catalogue(tmp_path / "items.csv")


def test_an_option_settles_what_is_ambiguous(tmp_path):
    (path := tmp_path / "a.csv").write_text("a;b\n1.234;5\n2.500;7")
    layout = Layout(decimal=".", feature_columns="*")
    assert load_catalogue(path, layout=layout).features[0, 0] == 1.234
    path.write_text("0,1,2\n5,3,8\n1,1,4")
    sizes = [load_catalogue(path, layout=Layout(header=h)).num_items for h in (True, False)]
    assert sizes == [2, 3]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.csv", "id,a\né,1.5\n".encode("cp1252"), ["UTF-8"]),
        ("a.csv", TOP.encode("utf-16"), ["UTF-8"]),
        ("a.csv.gz", b"id,a\nx,1.5\n", ["cannot be read"]),
        ("a.npy", b"", ["not a NumPy file"]),
        ("a.npy", b"id,a\nx,1.5\n", ["not a NumPy file"]),
        ("a.npz", b"PK\x03\x04cut", ["not a NumPy file"]),
        ("a.parquet", b"PAR1", ["Parquet"]),
        ("a.xls", b"PK", ["Use .csv"]),
        ("a.xlsx", b"PK", ["Excel workbook"]),
        ("a.safetensors", b"12345678{", ["safetensors"]),
        ("a.jsonl", b'{"a": 1.5}\n{"a": ', ["one JSON object a line"]),
        ("a.jsonl", b'{"a": 1.5, "b": 2.5}\n\n{"a": 0.5}', ["row 3, column 'b'", "missing"]),
        ("a.jsonl", b"\n", ["empty"]),
    ],
)
def test_files_of_another_kind(tmp_path, name, content, words):
    (tmp_path / name).write_bytes(content)
    with refused([name, *words]):
        load_catalogue(tmp_path / name)


def test_a_file_that_expands_past_the_limit_is_refused_without_being_held(tmp_path, monkeypatch):
    monkeypatch.setattr(text_files, "MAX_UNPACKED", 1 << 23)
    monkeypatch.setattr(text_files, "CHUNK", 1 << 16)
    (path := tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"0.5,1.5\n" * (1 << 18)))
    assert load_catalogue(path).num_items == 1 << 18
    path.write_bytes(path.read_bytes() * 5)
    tracemalloc.start()
    with refused(["a.csv.gz", "expands to more than"]):
        load_catalogue(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 21


def test_workbooks(tmp_path, monkeypatch):
    with pd.ExcelWriter(path := tmp_path / "a.xlsx") as book:
        FRAME[:20].to_excel(book, sheet_name="north")
        FRAME[20:].to_excel(book, sheet_name="south")
    with refused(["a.xlsx", "'north', 'south'"]):
        load_catalogue(path)
    FRAME.mask(FRAME > 0.99).to_excel(path, startrow=2)
    with refused(["a.xlsx, row 12, column 'c'", "missing"]):
        load_catalogue(path)
    monkeypatch.setattr(workbooks, "MAX_CELLS", 100)
    with refused(["a.xlsx", "more than 100 cells"]):
        load_catalogue(path)


def test_numpy_files(tmp_path):
    with refused(["none.npy", "no such file"]):
        load_catalogue(tmp_path / "none.npy")
    np.save(tmp_path / "pickled.npy", np.array([{}, {}]))
    with refused(["pickled.npy", "Python objects"]):
        load_catalogue(tmp_path / "pickled.npy")
    with (tmp_path / "huge.npy").open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(file, header)
    with refused(["huge.npy", "cut short"]):
        load_catalogue(tmp_path / "huge.npy")
    np.savez(tmp_path / "two.npz", train=VALUES, test=VALUES)
    with refused(["two.npz", "'train', 'test'"]):
        load_catalogue(tmp_path / "two.npz")
    np.savez(tmp_path / "short.npz", ids=[1, 2], features=VALUES)
    with refused(["short.npz", "'ids' has 2 values"]):
        load_catalogue(tmp_path / "short.npz")


@pytest.mark.parametrize("place", [0, 3])
@pytest.mark.parametrize(
    "cells",
    [
        np.random.default_rng(0).permutation(5000)[:40],
        np.arange(40) % 2,
        np.arange(40) % 3 * 10 + 100,
        np.arange(40) // 4 + 101,
    ],
    ids=["ids", "two classes", "class codes", "subjects"],
)
def test_unnamed_ids_and_labels_are_never_taken_for_features(tmp_path, cells, place):
    frame = FRAME.copy()
    frame.insert(place, "k", cells)
    frame.to_csv(tmp_path / "bare.csv", index=False, header=False)
    for source, name in ((frame, "k"), (tmp_path / "bare.csv", f"col{place + 1}")):
        with refused([f"column {name!r}", "--ignore-columns"]):
            load_catalogue(source)
        ignored = load_catalogue(source, layout=Layout(ignore_columns=name))
        np.testing.assert_array_equal(ignored.features, VALUES)
        assert load_catalogue(source, layout=Layout(feature_columns="*")).width == 4


def test_dates_that_a_spreadsheet_made_numbers_are_noticed():
    with refused(["column 'added'"]):
        load_catalogue(FRAME[:3].assign(id=list("pqr"), added=[45352, 45397, 45291], d=0.5))


def test_a_label_beside_pixels_is_noticed():
    rng = np.random.default_rng(0)
    with refused(["'col1'", "labels"]):
        load_catalogue(np.c_[rng.integers(10, size=200), rng.integers(256, size=(200, 64))])


def spoilt(value):
    values = VALUES.copy()
    values[17] = value
    return values


@pytest.mark.parametrize(
    ("metric", "values", "words"),
    [
        ("euclidean", spoilt(np.nan), ["row 17", "NaN"]),
        ("cosine", spoilt(0), ["row 17", "all zeros"]),
        ("cosine", VALUES[:0], ["empty"]),
        ("cosine", VALUES[:, :2], ["row 0", "2 numbers", "3 features"]),
        ("cosine", VALUES.T, ["40 numbers", "--metric precomputed"]),
        ("precomputed", VALUES, ["3 numbers", "40 items", "transposed"]),
        ("precomputed", spoilt(-1) @ VALUES.T, ["row 17", "negative"]),
        ("precomputed", spoilt(np.inf) @ VALUES.T, ["row 17", "infinity"]),
    ],
)
@pytest.mark.parametrize("name", ["north.npy", "north.npz"])
def test_sites(tmp_path, name, metric, values, words):
    if name.endswith("npz"):
        sparse.save_npz(tmp_path / name, sparse.csr_array(values))
    else:
        np.save(tmp_path / name, values)
    with refused([name, *words]):
        load_records(tmp_path / name, load_catalogue(VALUES, metric=metric))


@pytest.mark.parametrize(
    ("site", "words"),
    [
        (FRAME[["a", "b"]], ["no column for the catalogue's feature 'c'"]),
        (FRAME.mask(FRAME > 0.99).convert_dtypes(), ["row 8", "column 'c'", "missing"]),
        (FRAME.assign(b=["?", *FRAME.b[1:]]), ["row 0", "column 'b'", "'?'"]),
        (FRAME.assign(weights=-FRAME.a), ["row 0", "'weights'", "negative"]),
        (FRAME.assign(weights=0), ["every weight", "is 0"]),
        (FRAME[:0], ["empty"]),
        (pd.DataFrame({"v": [[1.0, 2, 3], [1.0], [4.0, 5, 6]]}), ["row 1", "1 values"]),
        (pd.DataFrame({"v": [[1.0, 2, 3], [1.0, None, 3]]}), ["row 1", "NaN"]),
        ([[1, 2, 3], [1]], ["not all of one length"]),
        (np.ma.masked_greater(VALUES, 0.99), ["row 8", "NaN"]),
        (VALUES + 1j, ["real numbers"]),
        (None, ["expected a path"]),
    ],
)
def test_frames_and_arrays(site, words):
    with refused(["north", *words]):
        load_records(site, load_catalogue(FRAME), name="north")


def test_terabytes_of_sparse_features_are_refused():
    with refused(["too many to make dense"]):
        load_catalogue(sparse.eye_array(10**6), metric="euclidean")


@given(st.text(alphabet='01a.,;"\t \n\r-e#', max_size=60))
def test_any_text_is_read_or_refused(tmp_path_factory, text):
    (path := tmp_path_factory.getbasetemp() / "fuzz.csv").write_bytes(text.encode())
    try:
        catalogue = load_catalogue(path)
    except InputError as error:
        assert "fuzz.csv" in str(error)
    else:
        assert np.isfinite(catalogue.features).all()
        assert len(set(catalogue.ids)) == len(catalogue.features)

"""A file, as people save it, reads like the clean one."""

import gzip
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file
from scipy import sparse

from flwr_fsm.data.catalogue import load_catalogue
from flwr_fsm.data.layout import Layout
from flwr_fsm.data.readers import read_table
from flwr_fsm.data.site import load_records
from flwr_fsm.errors import InputError

IDS = ("007", "010", "123", "042", "900", "001", "555", "090")
NAMES = ("height", "width", "depth")
VALUES = np.random.default_rng(0).normal(size=(8, 3)).round(4)
BARE = pd.DataFrame(VALUES, columns=NAMES)
FRAME = BARE.assign(id=IDS)[["id", *NAMES]]
CLEAN = FRAME.to_csv(index=False)
HEADER, _, BODY = CLEAN.partition("\n")
EUROPEAN = FRAME.to_csv(index=False, sep=";", decimal=",")

TEXTS = {
    "clean": CLEAN,
    "semicolons and decimal commas": EUROPEAN,
    "semicolons and decimal points": FRAME.to_csv(index=False, sep=";"),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "bars": FRAME.to_csv(index=False, sep="|"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n"),
    "rows of empty cells": CLEAN.replace("\n", "\n,,,\n"),
    "a title": "Parts, spring 2026\n\n" + CLEAN,
    "a title as wide as the table": "Parts, spring, shed, north\n\n" + CLEAN,
    "a title with a number": "Report,2026\n" + CLEAN,
    "a padded title": "Parts,,,\nExported 2026-03-01,,,\n" + CLEAN,
    "Excel's separator hint": "sep=;\n" + EUROPEAN,
    "no header": BODY,
    "a title and no header": "Parts\n" + BODY,
    "pandas index": FRAME.to_csv(),
    "shuffled pandas index": FRAME.set_axis([5, 2, 9, 0, 11, 3, 7, 1]).to_csv(),
    "pandas index saved twice": FRAME.rename_axis("Unnamed: 0").reset_index().to_csv(),
    "ids as the index": BARE.set_axis(IDS).to_csv(),
    "R's row names": ",".join(NAMES) + "\n" + BODY,
    "ids last": FRAME[[*NAMES, "id"]].to_csv(index=False),
    "all quoted": FRAME.to_csv(index=False, quoting=1),
    "spaces after commas": CLEAN.replace(",", ", "),
    "closing commas": CLEAN.replace("\n", ",\n"),
    "exponents": FRAME.to_csv(index=False, float_format="%.6E"),
    "a note over two lines": FRAME.assign(note="a,\nb").to_csv(index=False),
    "upper-case header": HEADER.upper() + "\n" + BODY,
    "all at once": "\ufeffParts;;;\r\n\r\n" + EUROPEAN.replace("\n", "\r\n") + ";;;\r\n",
}


@pytest.mark.parametrize("form", TEXTS)
def test_text_reads_like_the_clean_file(tmp_path, form):
    (path := tmp_path / "parts.CSV").write_bytes(TEXTS[form].encode())
    catalogue, clean = load_catalogue(path), load_catalogue(FRAME)
    assert catalogue.ids == IDS
    np.testing.assert_array_equal(catalogue.features, VALUES)
    assert catalogue.fingerprint == clean.fingerprint
    np.testing.assert_array_equal(load_records(path, clean).values, VALUES)


VECTORS = pd.DataFrame({"id": IDS, "embedding": list(VALUES)})


def printed(style):
    return lambda path: VECTORS.assign(embedding=list(map(style, VALUES)), stars=4.5).to_csv(path)


def behind_a_note(path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["Parts, spring 2026"]}).to_excel(book, sheet_name="a", index=False)
        FRAME.to_excel(book, sheet_name="b")


WRITERS = {
    "noted.xlsx": behind_a_note,
    "a.xlsx": FRAME.to_excel,
    "offset.xlsx": lambda path: FRAME.to_excel(path, index=False, startrow=3, startcol=2),
    "a.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "vectors.jsonl.gz": lambda path: VECTORS.to_json(path, orient="records", lines=True),
    "lists.csv": printed(np.ndarray.tolist),
    "arrays.csv": printed(lambda row: np.array2string(row, max_line_width=12)),
    "reprs.csv": printed(repr),
    "scalars.csv": printed(list),
    "tuples.csv": printed(lambda row: tuple(row.tolist())),
    "joined.csv": printed(lambda row: ";".join(map(str, row))),
    "a.tsv": lambda path: FRAME.to_csv(path, sep="\t", index=False),
    "a.csv.gz": lambda path: path.write_bytes(gzip.compress(CLEAN.encode())),
    "a.parquet": FRAME.to_parquet,
    "indexed.parquet": FRAME.set_index("id").to_parquet,
    "unnamed-index.parquet": BARE.set_axis(IDS).to_parquet,
    "groups.parquet": lambda path: FRAME.to_parquet(path, row_group_size=3),
    "parts.parquet": lambda path: (path.mkdir(), FRAME.to_parquet(path / "part-0.parquet")),
    "vectors.parquet": VECTORS.to_parquet,
    "text.parquet": FRAME.astype(str).to_parquet,
    "a.npz": lambda path: np.savez(path, ids=IDS, X=VALUES, y=np.arange(8) % 2),
    "columns.npz": lambda path: np.savez_compressed(path, id=IDS, **BARE),
    "bytes.npz": lambda path: np.savez(path, ids=np.array(IDS, "S"), features=VALUES),
    "records.npy": lambda path: np.save(path, FRAME.to_records(False, {"id": "U3"})),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_one_fingerprint(tmp_path, name):
    WRITERS[name](tmp_path / name)
    catalogue = load_catalogue(tmp_path / name)
    assert catalogue.ids == IDS
    assert catalogue.fingerprint == load_catalogue(FRAME).fingerprint
    np.testing.assert_array_equal(load_records(tmp_path / name, catalogue).values, VALUES)


@pytest.mark.parametrize(
    "frame",
    [
        FRAME.set_index("id"),
        FRAME.set_index("id", drop=False),
        FRAME.convert_dtypes(),
        FRAME.convert_dtypes(dtype_backend="pyarrow"),
        FRAME.astype(object),
        FRAME.astype({"id": "category"}),
        FRAME.assign(seen=pd.Timestamp("2026-01-01"), misc=[1, "a", None, "b"] * 2),
        VECTORS,
        pa.Table.from_pandas(FRAME),
        VECTORS.assign(embedding=list(VALUES[:, None]), tags=[[1], [2, 3]] * 4),
        *(
            pa.table({"id": IDS, "stars": np.arange(8) / 3, "v": vectors})
            for vectors in (
                pa.FixedShapeTensorArray.from_numpy_ndarray(VALUES[:, :, None].copy()),
                pa.array(VALUES.tolist(), pa.list_view(pa.float64())),
                pa.array(VALUES.tolist(), pa.large_list_view(pa.float64())),
                pa.array(VALUES[:, None].tolist()),
                pa.array(VALUES.astype(str).tolist()),
            )
        ),
    ],
)
def test_data_frames(frame):
    assert load_catalogue(frame).fingerprint == load_catalogue(FRAME).fingerprint


NO_IDS = {
    "a.npy": lambda path: np.save(path, VALUES),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(VALUES)),
    "big-endian.npy": lambda path: np.save(path, VALUES.astype(">f4")),
    "cubes.npy": lambda path: np.save(path, VALUES[:, :, None]),
    "unnamed.npz": lambda path: np.savez(path, VALUES),
    "a.safetensors": lambda path: save_file({"weight": VALUES}, path),
    "sparse.npz": lambda path: sparse.save_npz(path, sparse.coo_matrix(VALUES)),
    "savetxt.txt": lambda path: np.savetxt(path, VALUES),
    "savetxt.csv": lambda path: np.savetxt(path, VALUES, delimiter=",", header=",".join(NAMES)),
    "numbered.csv": lambda path: pd.DataFrame(VALUES).to_csv(path, index=False),
    "numbered-with-index.csv": pd.DataFrame(VALUES).to_csv,
    "index-without-header.csv": lambda path: BARE.to_csv(path, header=False),
}


@pytest.mark.parametrize("name", NO_IDS)
def test_without_ids_rows_are_numbered_and_columns_go_by_position(tmp_path, name):
    NO_IDS[name](tmp_path / name)
    catalogue = load_catalogue(tmp_path / name)
    assert catalogue.ids == tuple(range(8))
    assert catalogue.fingerprint == load_catalogue(VALUES.tolist()).fingerprint
    records = load_records(tmp_path / name, load_catalogue(FRAME))
    np.testing.assert_allclose(records.values, VALUES, rtol=1e-6)


def test_a_slice_of_a_frame_keeps_its_row_labels(tmp_path):
    BARE[2:].to_parquet(tmp_path / "a.parquet")
    assert load_catalogue(tmp_path / "a.parquet").ids == (2, 3, 4, 5, 6, 7)
    assert load_catalogue(BARE[2:]).ids == (2, 3, 4, 5, 6, 7)


@given(st.permutations(NAMES), st.sampled_from([str.upper, str.title, " {} ".format]))
def test_a_sites_columns_may_differ_in_order_and_case(order, spell):
    site = BARE[list(order)].rename(columns=spell).assign(age=np.arange(8) * 0.5)
    records = load_records(site, load_catalogue(FRAME))
    np.testing.assert_array_equal(records.values, VALUES)
    assert "not used as features: 'age'" in records.notes[0]


@pytest.mark.parametrize("ids", [("NA", "null", "None"), ("1e5", "1.0", "1"), ("a b", "é", "=1")])
def test_ids_stay_as_written(tmp_path, ids):
    BARE[:3].assign(id=ids).to_csv(tmp_path / "a.csv", index=False)
    assert load_catalogue(tmp_path / "a.csv").ids == ids


@pytest.mark.parametrize("ids", [("3", "1", "2"), (2**60, 1, -2)])
def test_ids_keep_their_type_where_the_source_has_types(tmp_path, ids):
    (frame := BARE[:3].assign(id=ids)).to_parquet(tmp_path / "a.parquet")
    for source in (frame, tmp_path / "a.parquet", ids):
        assert load_catalogue(source, metric="precomputed").ids == ids


@pytest.mark.parametrize("name", ["id", "movieId", "Patient ID", "sku", "index", "code", ""])
def test_a_numeric_id_is_the_id(name):
    ids = (31, 7, 99, 12, 45, 3, 68, 20)
    catalogue = load_catalogue(pd.concat([pd.Series(ids, name=name), BARE], axis=1))
    assert (catalogue.ids, catalogue.columns) == (ids, NAMES)


@pytest.mark.parametrize("name", ["label", "Class", "y", "target", "fold", "site", "user_id"])
def test_a_numeric_label_is_left_out_and_named(name):
    catalogue = load_catalogue(FRAME.assign(**{name: np.arange(8) % 3}))
    assert catalogue.columns == NAMES
    assert f"not used as features: {name!r}" in catalogue.notes[-1]


def test_a_measurement_with_the_name_of_an_index_is_a_feature():
    catalogue = load_catalogue(BARE.rename(columns={"height": "NO"}))
    assert catalogue.columns == ("NO", "width", "depth")


def test_whole_numbers_are_features_when_all_are():
    counts = np.random.default_rng(0).poisson(3, (50, 12))
    for features in (counts, np.arange(40).reshape(20, 2), np.eye(9)):
        np.testing.assert_array_equal(load_catalogue(features).features, features)


def test_the_layout_overrules_inference():
    frame = FRAME.assign(label=np.arange(8) % 2, serial=np.arange(8)[::-1])
    catalogue = load_catalogue(frame, layout=Layout("serial", ["*th", "label"], ["depth"]))
    assert (catalogue.ids[0], catalogue.columns) == (7, ("width", "label"))


def test_the_id_column_of_a_headerless_catalogue_takes_nothing_from_a_site():
    layout = Layout(id_column="col1")
    catalogue = load_catalogue(np.c_[[5, 3, 9, 1, 8, 2, 7, 4], VALUES], layout=layout)
    assert catalogue.ids[:3] == (5, 3, 9)
    np.testing.assert_array_equal(load_records(VALUES, catalogue, layout=layout).values, VALUES)


@pytest.mark.parametrize("ids", [["b", "a", "c"], [30, 10, 20], [2, 0, 1]])
def test_similarities_line_up_by_the_ids_in_their_header(tmp_path, ids):
    catalogue = load_catalogue(ids, metric="precomputed")
    assert list(catalogue.ids) == ids
    frame = pd.DataFrame(abs(VALUES), columns=ids)[sorted(ids)]
    frame.to_csv(tmp_path / "a.csv", index=False)
    for site in (frame, tmp_path / "a.csv", abs(VALUES)):
        np.testing.assert_array_equal(load_records(site, catalogue).values, abs(VALUES))


def test_similarities_go_by_position_if_either_side_has_no_ids():
    for items, site in ((["a", "b", "c"], pd.DataFrame(VALUES)), (np.eye(3), BARE)):
        records = load_records(abs(site), load_catalogue(items, metric="precomputed"))
        np.testing.assert_array_equal(records.values, abs(VALUES))


@pytest.mark.parametrize(
    "ids",
    [
        ("NO", "SE", "DK"),
        ("ID", "MY", "TH"),
        ("ID-1", "ID-2", "ID-3"),
        ("id_a", "id_b", "id_c"),
        ("Store 1", "Store 2", "Store 3"),
        (30, 10, 20),
    ],
)
@pytest.mark.parametrize("rest", ["", ",60.5,8.5", ",60,8"])
def test_a_first_id_is_no_header(tmp_path, ids, rest):
    (path := tmp_path / "a.txt").write_text("".join(f"{each}{rest}\n" for each in ids))
    layout = Layout(id_column="col1") if rest else None
    assert load_catalogue(path, layout=layout).ids == ids
    path.write_text(f"id{rest and ',a,b'}\n{path.read_text()}")
    assert load_catalogue(path, layout=Layout(feature_columns="*" if rest else ())).ids == ids


CELLS = st.sampled_from(["0", "1", "2", "7", "0.5", "2.25", "", "n/a"])
FIRST_CELLS = st.sampled_from(["NO", "p1", "ID-1", "#4", "3", "0", "1.5"])


@given(st.lists(st.tuples(FIRST_CELLS, CELLS, CELLS, st.just("9")), min_size=1, max_size=6))
def test_no_row_of_data_is_passed_over(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "rows.csv"
    path.write_text("".join(",".join(row) + "\n" for row in rows))
    try:
        assert read_table(path, "", Layout()).num_rows == len(rows)
    except InputError as error:
        assert "--header or --no-header" in str(error)


def test_a_last_id_that_reads_like_a_summary(tmp_path):
    (path := tmp_path / "a.csv").write_text("stat,a,b\nmin,0.5,1.5\nmax,2.5,3.5\nmean,1.5,2.5\n")
    assert load_catalogue(path, layout=Layout("stat")).ids == ("min", "max", "mean")
    path.write_text(path.read_text() + "Total,4.5,7.5\n")
    with pytest.raises(InputError, match=r"row 5.*summary row"):
        load_catalogue(path, layout=Layout("stat"))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_an_encoding_is_taken_as_given(tmp_path, encoding):
    frame = BARE[:2].assign(id=["café", "€5"])
    frame.to_csv(tmp_path / "a.csv", encoding=encoding)
    lines = frame.to_json(orient="records", lines=True, force_ascii=False)
    (tmp_path / "a.jsonl").write_text(lines, encoding=encoding)
    for name in ("a.csv", "a.jsonl"):
        assert load_catalogue(tmp_path / name, layout=Layout(encoding=encoding)).ids == (
            "café",
            "€5",
        )


def test_named_columns_are_used_in_place_of_a_vector():
    both = FRAME.assign(box=[[0.5, 1.5]] * 8, embedding=list(-VALUES))
    for layout, expected in (
        (Layout(feature_columns=NAMES), VALUES),
        (Layout(ignore_columns=["box", "embedding"]), VALUES),
        (Layout(feature_columns="embedding"), -VALUES),
    ):
        catalogue = load_catalogue(both, layout=layout)
        np.testing.assert_array_equal(catalogue.features, expected)
        np.testing.assert_array_equal(load_records(both, catalogue, layout=layout).values, expected)
    np.testing.assert_array_equal(load_records(both, load_catalogue(FRAME)).values, VALUES)


def test_torch_tensors(tmp_path):
    torch = pytest.importorskip("torch")
    from safetensors.torch import save_file

    exact = np.array([[0.5, -2, 3], [1.25, 0, 96]])  # Numbers that bfloat16 holds.
    narrow = torch.tensor(exact, dtype=torch.bfloat16, requires_grad=True)
    save_file({"embeddings": narrow, "ids": torch.tensor([7, 3])}, tmp_path / "a.safetensors")
    assert load_catalogue(tmp_path / "a.safetensors").ids == (7, 3)
    forms = (
        narrow,
        narrow.float(),
        list(narrow),
        pd.DataFrame({"v": pd.Series([*narrow], dtype=object)}),
    )
    for source in (*forms, tmp_path / "a.safetensors"):
        np.testing.assert_array_equal(load_catalogue(source).features, exact)


def test_a_plain_list_of_whole_numbers_is_ids_unless_it_is_measured():
    for ids in ([30, 10, 20], np.array([30, 10, 20]), pd.Series([30, 10, 20])):
        assert load_catalogue(ids).ids == (30, 10, 20)
    assert load_catalogue([30, 10, 20], metric="euclidean").features.tolist() == [[30], [10], [20]]


def test_clean_files_are_read_without_pandas(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN)
    FRAME.to_parquet(tmp_path / "a.parquet")
    code = (
        "import sys; from flwr_fsm import load_catalogue;"
        "from flwr_fsm.data.site import load_records;"
        "load_records('a.parquet', load_catalogue('a.csv')); sys.exit('pandas' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == 0

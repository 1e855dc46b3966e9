"""`flwr-fsm select`, and what it writes."""

import csv
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from flwr_fsm import load_catalogue
from flwr_fsm.cli.main import main
from flwr_fsm.data.readers import image_files
from flwr_fsm.data.readers.image_files import open_image

ITEMS = """id,title,x,y,kind,price
007,Mill,0.5,0.5,old,5
010,=1+1,1.5,0.5,old,1
-5,"Caf\u00e9\x1b[2J",9.5,9.5,new,5
042,Dock,8.5,9.5,new,1
"""
FILES = "items.csv a.csv b.npy"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("items.csv").write_text(ITEMS, encoding="utf-8")
    Path("a.csv").write_text("Y;X\n0,5;0,4\n0,6;0,5\n0,4;0,5\n")
    np.save("b.npy", [[9.5, 9.6], [9.6, 9.5]])

    def run(line):
        monkeypatch.setattr(sys, "argv", ["flwr-fsm", "select", *line.split()])
        with pytest.raises(SystemExit) as exit:
            main()
        output = capsys.readouterr().out
        return exit.value.code or (json.loads(output) if "--json" in line else output)

    return run


def test_the_table_the_json_and_the_files_agree(run):
    line = f"{FILES} --rank 3 --ignore-columns price --strategy pooled --include 010"
    result = run(f"{line} --json --out out")
    assert result["selection"] == ["010", "-5", "007"] and result["indices"] == [1, 2, 0]
    assert (result["version"], result["rounds"]) == (1, 0)
    assert json.loads(Path("out/selection.json").read_text())["items"] == result["items"]
    with Path("out/selection.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["id"] for row in rows] == ["010", "'-5", "007"] and rows[0]["name"] == "'=1+1"
    assert [float(row["gain"]) for row in rows] == [item["gain"] for item in result["items"]]
    sites = pd.read_csv("out/selection-sites.csv")
    assert (list(sites.site), list(sites.records)) == (["a", "b"], [3, 2])

    table = run(line)
    assert table.index("010") < table.index("Café") < table.index("007") and "\x1b" not in table
    assert all(f"{coverage:.4f}" in table for coverage in sites.coverage)
    again = run(f"{FILES} --rank 1 --ignore-columns price --labelled @out/selection.csv --json")
    assert again["selection"] == ["042"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", {"007", "-5"}),
        ("--metric manhattan --scale 2 --seed 3", {"007", "-5"}),
        ("--exclude 007,-5", {"010", "042"}),
        ("--group-column kind --quota 2 --quota new=0", {"007", "010"}),
        ("--cost-column price --budget 2", {"010", "042"}),
        ("--score-column price --score-weight 5 --include 010 --strategy pooled", {"010", "-5"}),
    ],
)
def test_options(run, options, expected):
    result = run(f"{FILES} --rank 2 --feature-columns x,y --json {options}")
    assert set(result["selection"]) == expected


def test_mapped_and_tabled_similarities(run):
    Path("ids.txt").write_text("p\nq\nr\n")
    np.save("a.npy", np.asfortranarray([[0, 0.1, 1], [0, 0.1, 1]]))
    Path("b.tsv").write_text("user\tr\tq\tp\nann\t0\t0.1\t0.9\nbob\t0\t0.1\t0.8\n")
    result = run("ids.txt a.npy b.tsv --rank 2 --strategy pooled --json")
    assert result["selection"] == ["r", "p"] and result["coverage"] == pytest.approx(0.925)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (f"{FILES} --rank 2", "column 'price'"),
        (f"{FILES} a.csv --rank 2", "a.csv: this site is given twice"),
        ("items.csv c.csv --rank 2 --feature-columns x,y", "c.csv: there is no such file"),
        (f"{FILES} --rank 2 --quota old", "N or GROUP=N"),
        (f"{FILES} --rank 2 --out a.csv", "must be a folder"),
        (f"{FILES} --rank 2 --out a.csv/deeper", "cannot be written"),
        (f"{FILES} --rank 2 --encoding klingon", "unknown encoding"),
        (f"{FILES} --rank 2 --ignore-columns price,prize", "no input has a column 'prize'"),
        ("b.npy b.npy --rank 1 --model some-model", "these are numbers"),
        ("b.npy b.npy --rank 1 --encoding cp1252", "--encoding is for text files"),
        ("b.npy b.npy --rank 1 --no-header", "is for text files"),
        ("b.npy b.npy --rank 1 --item-column x", "a long table needs"),
        ("b.npy b.npy --rank 1 --radius 5 --metric cosine", "a radius needs"),
        ("b.npy b.npy --rank 1 --score-weight 2", "needs a score column"),
        ("items.csv selection.csv --rank 2 --out .", "selection.csv: it is an input"),
    ],
)
def test_a_failure_is_one_message(run, line, words):
    Path("selection.csv").write_text("x,y\n0.5,0.5\n")
    assert words in run(line)
    assert Path("selection.csv").read_text() == "x,y\n0.5,0.5\n"


def test_the_selection_is_printed_though_it_cannot_be_saved(run, monkeypatch, capsys):
    def full(path, shared):
        raise OSError("No space left on device")

    monkeypatch.setattr("flwr_fsm.selection.result.atomic_write", full)
    line = f"{FILES} --rank 2 --feature-columns x,y --strategy pooled --json"
    expected = run(line)
    monkeypatch.setattr(sys, "argv", [*sys.argv, "--out", "out"])
    with pytest.raises(SystemExit, match=r"could not be saved.*No space"):
        main()
    assert json.loads(capsys.readouterr().out) == expected


def paint(name, colour, mode="RGB", size=(20, 20)):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.new(mode, size, colour).save(name)
    return Path(name)


@pytest.fixture
def photos(run, monkeypatch):
    """Folders of plain colours, and a model that sees only the mean colour."""
    embedded = []

    def embed(images, model, size):
        embedded.append(len(images))
        return np.array([np.mean(images[n], axis=(0, 1)) for n in range(len(images))], np.float32)

    monkeypatch.setattr(image_files, "embed", embed)
    paint("pool/warm/RED.JPG", "red", size=(64, 30))
    paint("pool/cold/blue.PNG", "blue", "RGBA", (9, 40))
    paint("pool/grey.png", 128, "L")
    paint("pool/green.gif", "green")
    for junk in (".DS_Store", "._grey.png", "Thumbs.db", "__MACOSX/a.png", ".cache/b.png"):
        Path("pool", junk).parent.mkdir(exist_ok=True)
        Path("pool", junk).write_text("junk")
    paint("north/1.bmp", (250, 5, 5))
    paint("south/1.webp", (5, 5, 250))
    return embedded


def test_images_keep_their_names_and_get_a_contact_sheet(run, photos):
    line = "pool north south --rank 2 --metric euclidean --strategy pooled --json"
    result = run(f"{line} --out out")
    assert set(result["selection"]) == {"warm/RED.JPG", "cold/blue.PNG"}
    sheet = Image.open("out/selection.png")
    colours = [sheet.getpixel((72 + 136 * place, 72)) for place in range(2)]
    reds = [name.startswith("warm") for name in result["selection"]]
    np.testing.assert_allclose(colours, [(255 * r, 0, 255 * (not r)) for r in reds], atol=3)

    assert run(line)["selection"] == result["selection"]
    assert photos == [4, 1, 1]
    paint("south/1.webp", (128, 128, 128))
    assert "grey.png" in run(line)["selection"]
    assert photos == [4, 1, 1, 1]


def test_bad_folders_are_named(run, photos):
    assert "inside the input" in run("pool north --rank 1 --out pool/out")
    assert "catalogue's items are not" in run("b.npy north --rank 1")
    Path("empty").mkdir()
    assert "empty: the folder holds no images" in run("pool empty --rank 1")
    noise = np.random.default_rng(0).integers(256, size=(64, 64), dtype=np.uint8)
    Image.fromarray(noise).save(path := Path("north/2.png"))
    for content in (path.read_bytes()[:900], b"not an image"):
        path.write_bytes(content)
        assert f"{path}: the image is damaged" in run("pool north --rank 1")
    Image.new("1", (13_000, 13_000)).save(path)
    assert f"{path}: the image has over 100,000,000 pixels" in run("pool north --rank 1")
    path.unlink()
    pages = [Image.new("L", (9, 9), shade) for shade in (0, 200)]
    for name in ("north/3.tif", "north/2.gif"):
        pages[0].save(name, save_all=True, append_images=pages[1:])
        assert f"{name}: it holds several pages" in run("pool north --rank 1")
    Path("south/a.HEIC").touch()
    assert "a.HEIC: this kind of image" in run("pool south --rank 1")


def test_a_copy_of_a_folder_has_its_fingerprint(run, photos):
    before = load_catalogue("pool").fingerprint
    assert load_catalogue(Path("pool").rename("moved")).fingerprint == before
    paint("moved/grey.png", 127, "L")
    assert load_catalogue("moved").fingerprint != before


def test_images_look_as_a_viewer_shows_them(run):
    assert open_image(paint("a.png", (9, 9, 9, 0), "RGBA")).getpixel((0, 0)) == (255, 255, 255)
    Image.fromarray(np.array([[0, 1000, 4000]], np.uint16)).save("deep.png")
    assert np.array(open_image(Path("deep.png")))[0, :, 0].tolist() == [0, 64, 255]
    (exif := Image.Exif())[0x0112] = 6  # Taken with the camera on its side.
    Image.new("CMYK", (40, 10)).save("turned.jpg", exif=exif)
    assert open_image(Path("turned.jpg")).size == (10, 40)


@pytest.mark.parametrize("form", ["plain", "lzw", "planes", "turned", "thumbnail", "png"])
def test_twelve_bit_colour_is_not_black(run, form):
    tifffile, imagecodecs = map(pytest.importorskip, ("tifffile", "imagecodecs"))
    values = np.array([[[4095, 0, 0], [0, 2048, 1024]]], np.uint16)
    path = Path("deep.png" if form == "png" else "deep.tif")
    options = {
        "lzw": {"compression": "lzw"},
        "planes": {"planarconfig": "separate"},
        "turned": {"extratags": [(274, "H", 1, 3)]},
    }.get(form, {})
    stored = {"planes": np.moveaxis(values, -1, 0), "turned": values[:, ::-1]}.get(form, values)
    if form == "png":
        path.write_bytes(imagecodecs.png_encode(values))
    else:
        tifffile.imwrite(path, stored, photometric="rgb", **options)
    if form == "thumbnail":
        tifffile.imwrite(path, values[:, :1], photometric="rgb", append=True, subfiletype=1)
    assert np.array(open_image(path)).tolist() == [[[255, 0, 0], [0, 128, 64]]]

"""Each example runs as a script, and its result holds what it promises."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_digits

from flwr_fsm.data.readers import image_files

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["example"])
    return lambda name: runpy.run_path(str(EXAMPLES / name), run_name="__main__")


def test_images_to_label(run, monkeypatch):
    def ink(images, model, size):  # In place of the network, which is a download.
        return 255.0 - np.array([np.ravel(images[n]) for n in range(len(images))])

    monkeypatch.setattr(image_files, "embed", ink)
    names = run("images_to_label.py")
    first, second = names["first"], names["second"]
    assert len(set(load_digits().target[first.indices + second.indices])) >= 9
    assert not set(first.selection) & set(second.selection)
    assert second.coverage > first.coverage
    assert Path("out/first-batch/selection.png").exists()


def test_films_with_quotas(run):
    genres = run("films_with_quotas.py")["result"].to_frame().group.value_counts()
    assert genres.sum() == 8 and genres.max() <= 2


def test_custom_objective(run, capsys):
    result = run("custom_objective.py")["result"]
    assert "no fault found" in capsys.readouterr().out
    assert result.to_frame().cost.sum() <= 10
    assert min(site["coverage"] for site in result.sites) > 10

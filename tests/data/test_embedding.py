import sys

import numpy as np
import pytest
from PIL import Image

from flwr_fsm.data import embedding
from flwr_fsm.data.embedding import embed
from flwr_fsm.errors import InputError, MissingExtraError


def test_features_match_timms_own_pipeline_for_any_batch_size_and_mode(monkeypatch):
    timm, torch = pytest.importorskip("timm"), pytest.importorskip("torch")
    network = timm.create_model("test_resnet.r160_in1k", num_classes=0).eval()
    monkeypatch.setattr(timm, "create_model", lambda *args, **kwargs: network)
    monkeypatch.setattr(embedding, "PIXELS_PER_BATCH", 2 * 32**2)
    pixels = np.random.default_rng(0).integers(256, size=(3, 20, 20, 3), dtype=np.uint8)
    grey = Image.fromarray(pixels[2]).convert("L")

    config = timm.data.resolve_model_data_config(network) | {"input_size": 32, "crop_pct": 1}
    transform = timm.data.create_transform(**config)
    opened = [Image.fromarray(pixels[0]), Image.fromarray(pixels[1]), grey.convert("RGB")]
    with torch.no_grad():
        expected = network(torch.stack([transform(image) for image in opened])).numpy()

    found = embed([pixels[0], opened[1], grey], size=32)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_an_unknown_model_is_named():
    pytest.importorskip("timm")
    with pytest.raises(InputError, match="cannot load the model 'no_such_network'"):
        embed([], "no_such_network")


def test_without_the_extra_the_error_gives_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(MissingExtraError, match=r"pip install .flwr-fsm\[vision\]"):
        embed([])

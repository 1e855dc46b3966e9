"""Feature vectors of images and texts, from a pretrained network."""

import sys
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from rich.console import Console
from rich.progress import track

from flwr_fsm.data.folders import model_stamp
from flwr_fsm.errors import InputError, MissingExtraError

DEFAULT_MODEL = "resnet18.a1_in1k"
DEFAULT_TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
INSTALL_TEXT = 'pip install "flwr-fsm[text]"'
INSTALL_VISION = 'pip install "flwr-fsm[vision]"'
PIXELS_PER_BATCH = 1 << 18

Pixels: TypeAlias = NDArray[np.uint8]
Images: TypeAlias = Sequence[Image.Image | Pixels] | Pixels


def embed(
    images: Images, model: str = DEFAULT_MODEL, *, size: int | None = None
) -> NDArray[np.float32]:
    """Return one row of features for each image, computed on a GPU if there is one.

    Parameters
    ----------
    images
        Pillow images, or uint8 arrays of height × width (× channels), of any sizes. They are read
        a batch at a time, so a lazy sequence need not fit in memory.
    model
        The name of a pretrained timm model, or ``"local-dir:PATH"`` for a folder that holds its
        ``config.json`` and ``model.safetensors``.
    size
        Images are resized to a square of this many pixels; by default, the model's own size.
    """
    try:
        import timm
        import torch
    except ImportError as error:
        raise MissingExtraError(f"embedding images needs timm: {INSTALL_VISION}") from error

    try:
        network = timm.create_model(model, pretrained=True, num_classes=0)
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(
            f"cannot load the model {model!r} ({error}). Offline, run `hf download timm/{model}` "
            "on a connected machine and copy its ~/.cache/huggingface folder here"
        ) from error
    config = timm.data.resolve_model_data_config(network)
    side = size or config["input_size"][-1]
    resampling = Image.Resampling[config["interpolation"].upper()]
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network = network.eval().to(device, memory_format=torch.channels_last)
    mean, std = (255 * torch.tensor(config[key], device=device) for key in ("mean", "std"))

    step = max(1, PIXELS_PER_BATCH // side**2)
    starts = range(0, len(images), step)
    features = []
    with torch.inference_mode():
        for start in track(starts, "Embedding images", console=Console(stderr=True)):
            rows = range(len(images))[start : start + step]
            batch = np.stack([_square(images[row], side, resampling) for row in rows])
            scaled = (torch.from_numpy(batch).to(device) - mean) / std
            features.append(network(scaled.permute(0, 3, 1, 2)).cpu().numpy())
    return np.concatenate(features) if features else np.empty((0, network.num_features), np.float32)


def embed_texts(texts: list[str], model: str = DEFAULT_TEXT_MODEL) -> NDArray[np.float32]:
    """Return one row of features for each text, of which the model reads only so many words.

    `model` is the name of a sentence-transformers model, or ``"local-dir:PATH"``.
    """
    network = _text_model(model, model_stamp(model))
    features = network.encode(texts, show_progress_bar=sys.stderr.isatty())
    return np.asarray(features, dtype=np.float32)


@lru_cache(maxsize=1)
def _text_model(model: str, edition: str | None) -> Any:
    """One load serves the catalogue and every site, until the model's folder changes."""
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError as error:
        raise MissingExtraError(
            f"embedding text needs sentence-transformers: {INSTALL_TEXT}"
        ) from error

    try:
        return SentenceTransformer(model.removeprefix("local-dir:"))
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(f"cannot load the text model {model!r} ({error})") from error


def _square(image: Image.Image | Pixels, side: int, resampling: Image.Resampling) -> Pixels:
    opened = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    return np.asarray(opened.convert("RGB").resize((side, side), resampling))

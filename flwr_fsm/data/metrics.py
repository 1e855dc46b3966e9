"""Which metric suits a catalogue's features, judged by what they are."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from flwr_fsm.arrays import Floats, Mask
from flwr_fsm.data import column_names as names

SAMPLE_ITEMS = 500
WILD = 5
"""A value this many times farther from the median than nine in ten (8σ, if normal) is wild."""
NAMED_RATIO, NUMBERED_RATIO, AXES_RATIO = 3, 10, 100
"""Columns are in different units if their reaches differ by more than this factor. Those with names
of their own are likely to be, and the axes of a map or an embedding are not."""
FEWEST_SIGNED, FEWEST_UNSIGNED, MOST_MEASUREMENTS = 8, 32, 128
"""Numbered columns may be a place, measurements or an embedding. Where nothing else tells: learned
vectors have at least 8 entries; pixels and activations, which have no sign, at least 32; and few
tables have over 128 measurements."""
ALIKE = 2e-3
"""Items whose cosines are this near to 1 point the same way, to within four degrees."""
SAME = 1e-5
"""Similarities this near to 1 differ in only their last two digits."""
KM_PER_DEGREE = 111


def choose_metric(features: Any, columns: Sequence[str] | None, block_name: str = "") -> str:
    """Return the metric for features with these column names, or from a block of this name."""
    if not isinstance(features, np.ndarray):
        return "cosine"
    if columns and len(columns) == 2 and place_columns(columns):
        return "haversine"
    sample = spaced(features, SAMPLE_ITEMS).astype(np.float64)
    width = sample.shape[1]
    if not np.isfinite(sample).all():
        return "euclidean"  # The row is named when it is checked.
    lengths = np.linalg.norm(sample, axis=1)
    # A vector of up to three numbers is a place, and items that point one way differ in length.
    directed = width > 3 and cosine_gap(sample) > ALIKE
    said = names.is_embedding(block_name) or bool(columns and all(map(names.is_embedding, columns)))
    if directed and (said or np.mean(abs(lengths - 1) < 0.01) > 0.9):
        return "cosine"

    numbered = not columns or _is_series(columns)
    low, high = np.quantile(sample, [0.1, 0.9], axis=0)
    signed = numbered and width >= FEWEST_SIGNED and np.mean((low < 0) & (high > 0)) > 0.9
    ratio = NUMBERED_RATIO if numbered else NAMED_RATIO
    if columns and all(map(names.is_coordinate, columns)):
        ratio = AXES_RATIO
    if _mixes_units(sample, ratio, learned=signed or (numbered and width > MOST_MEASUREMENTS)):
        return "standardized"
    counts = np.mean(sample == 0) > 0.8
    unsigned = (numbered or counts) and width >= FEWEST_UNSIGNED
    return "cosine" if directed and (signed or unsigned) else "euclidean"


def flatness(
    features: Floats, metric: str, scale: float | None, columns: Sequence[str] | None
) -> str | None:
    """Return why all items are nearly the same under this metric, if they are."""
    sample = spaced(features, SAMPLE_ITEMS).astype(np.float64)
    if metric != "cosine":
        extent = np.ptp(sample, axis=0).sum() * (KM_PER_DEGREE if metric == "haversine" else 1)
        flat = scale and 0 < extent < math.sqrt(SAME) * scale
        return f"the scale is {scale:g}, but the items span only {extent:.3g}" if flat else None
    if (gap := cosine_gap(sample)) > ALIKE:
        return None
    sizes = np.median(sample**2, axis=0)
    if len(sizes) > 3 and sizes[at := int(sizes.argmax())] > 0.9 * sizes.sum():
        name = columns[at] if columns else f"col{at + 1}"
        return (
            f"column {name!r} outweighs all others in the cosine. If it is an id, pass "
            f"--ignore-columns {name!r}; if not, --metric standardized"
        )
    return "all items point the same way. Pass --metric euclidean" if gap < SAME else None


def place_columns(columns: Sequence[str]) -> list[int] | None:
    """Return the positions of the latitude and the longitude, if there is one of each."""
    tests = names.is_latitude, names.is_longitude
    found = [[at for at, name in enumerate(columns) if test(name)] for test in tests]
    places = [each[0] for each in found if len(each) == 1]
    return places if len(set(places)) == 2 else None


def spreads(features: Floats) -> Floats:
    """Return each column's standard deviation without its wild values; for 0 and 1, 1.

    The deviation of a rare category is so small that it would outweigh every other column.
    """
    values = features.astype(np.float64)
    tame = _tame(values)
    deviations = values.std(axis=0, where=tame)
    constant = np.ptp(np.where(tame, values, np.median(values, axis=0)), axis=0) == 0
    return np.asarray(np.where(constant | _indicators(values, tame), 1, deviations))


def cosine_gap(features: Floats) -> float:
    """Return the median of 1 − cosine over the pairs of some distinct items, or 1 if none."""
    rows = np.array(list({row.tobytes(): row for row in spaced(features, 64)}.values()), float)
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    unit = rows / np.where(lengths > 0, lengths, 1)
    cosines = (unit @ unit.T)[np.triu_indices(len(unit), 1)]
    return float(1 - np.median(cosines)) if cosines.size else 1.0


def spaced(rows: Any, most: int) -> Any:
    """Return at most so many rows, evenly spaced."""
    return rows[:: math.ceil(rows.shape[0] / most)]


def _is_series(columns: Sequence[str]) -> bool:
    stems = set(map(names.family, columns))
    return len(stems) == 1 and None not in stems


def _reach(values: Floats) -> tuple[Floats, Floats]:
    """Return how far each value is from its column's median, and the columns' reaches.

    Nine in ten of the values that differ from the median at all lie within the reach.
    """
    gaps = abs(values - np.median(values, axis=0))
    moved = np.count_nonzero(gaps, axis=0)
    rank = len(gaps) - moved + np.floor(0.9 * (moved - 1)).astype(int)
    return gaps, np.sort(gaps, axis=0)[rank, np.arange(gaps.shape[1])]


def _tame(values: Floats) -> Mask:
    gaps, reach = _reach(values)
    return gaps <= WILD * reach


def _indicators(values: Floats, tame: Mask) -> Mask:
    return np.asarray(((values == 0) | (values == 1) | ~tame).all(axis=0))


def _mixes_units(sample: Floats, ratio: float, *, learned: bool) -> bool:
    gaps, reach = _reach(sample)
    varied = np.count_nonzero(gaps, axis=0) > 1  # A lone value may be an outlier.
    if np.count_nonzero(varied) < 2:
        return False
    indicators = _indicators(sample, gaps <= WILD * reach) & varied
    measured = varied & ~indicators & (np.mean(sample != 0, axis=0) > 0.9)
    if measured.any() and 2 * indicators.sum() >= varied.sum():
        return True  # Measurements beside one-hot categories.
    # Among many columns a few are nearly dead, such as an image's corners.
    low, middle, high, top = np.quantile(reach[varied], [0.1, 0.5, 0.9, 1], method="lower")
    if learned:  # Its entries differ widely in reach, but by degrees: none stands far out.
        return bool(top > AXES_RATIO * middle or top > ratio * high)
    return bool(top > ratio * low)

"""What a column's name says about its contents."""

import re
from functools import lru_cache

_ID = r"(.* )?(id|ids|uid|uuid|guid|sku|mrn|isbn|identifier|accession)|id .*"
_NAME = r"items?|key|code|(.* )?(names?|title)|(file|image) ?(name|path)?s?|paths?|url"
_INDEX = r"|unnamed \d+|index|idx|level 0|row|row ?(number|num|no|names?)|nr|no"
_LABEL = (
    r"(.* )?(labels?|class|classes|targets?|category|cluster|group|fold|split|outcome)"
    r"|(label|class|target) (\D.*)|site|client|zip|zip ?code|post(al)? ?code|code|timestamp"
)
_SITE = r"(site|client)( id| name)?s?"
_WEIGHT = r"weights|(sample|record) weights?"
_COORDINATE = r"x|y|z|lat|latitude|lon|lng|long|longitude|easting|northing"


@lru_cache(maxsize=1 << 17)
def _matches(pattern: str, name: str) -> bool:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    return re.fullmatch(pattern, " ".join(re.findall(r"[^\W_]+", spaced))) is not None


def is_id(name: str) -> bool:
    """id, patient_id, movieId, ..."""
    return _matches(_ID, name) or _matches(r"(user|item|movie|image|patient|product)id", name)


def is_name(name: str) -> bool:
    """name, title, filename, ..."""
    return _matches(_NAME, name)


def is_index(name: str) -> bool:
    """The row index that pandas and R write, which often has no name at all."""
    return _matches(_INDEX, name)


def identifies(name: str) -> bool:
    """Any of the three above."""
    return is_id(name) or is_name(name) or is_index(name)


def is_label(name: str) -> bool:
    """label, class, fold, ..."""
    return _matches(_LABEL, name)


def is_site(name: str) -> bool:
    """site, client_id, ..."""
    return _matches(_SITE, name)


def is_weight(name: str) -> bool:
    """weights or sample_weight; but not weight, which is as often a measurement."""
    return _matches(_WEIGHT, name)


def is_coordinate(name: str) -> bool:
    """x, y, lat, lon, ..."""
    return _matches(_COORDINATE, name)


def family(name: str) -> str | None:
    """Return the part that numbered columns share: "pixel" for pixel0, pixel1, ..."""
    stem = re.sub(r"\d+", "", name)
    return None if stem == name else stem.casefold()

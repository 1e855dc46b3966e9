"""What a column's name says about its contents."""

import re
import unicodedata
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
_LATITUDE = r"(.* )?(lat|latitude)( .*)?"
_LONGITUDE = r"(.* )?(lon|lng|long|longitude)( .*)?"
_COORDINATE = r"(.* )?(x|y|z|easting|northing)( (m|km|ft|coord|coordinate))?"
_EMBEDDING = r"(.* )?(emb|embed|embeddings?|latent|pixels?|px)( ?\d+)*"
_VECTOR = r"(.* )?(embeddings?|vectors?)|emb|vec"
_TEXT = (
    r"(.* )?(texts?|documents?|sentences?|contents?|body|abstract|description)"
    r"|review|comment|message|prompt|question|query|passage|summary"
)
_COST = (  # Not minutes or hours, which are as often time spent on an item.
    r"(.* )?(dist|distances?|costs?|km|kilomet(er|re)s|met(er|re)s|miles|latency"
    r"|dissimilarit(y|ies)|(travel|drive|driving|walk|walking) ?(times?|minutes|min))( .*)?"
)
_RATING = r"(.* )?(ratings?|scores?|similarit(y|ies)|stars|relevance|affinity|utility)( .*)?"
_ITEM = r"(item|movie|film|product|book|song|track|facility|candidate|store|depot) ?(id|name)?"
_RECORD = r"(user|record|customer|person|patient|household|origin|destination) ?(id|name)?"
_DEMAND = r"weight|demand|population"


@lru_cache(maxsize=1 << 12)
def fold(name: str) -> str:
    """Return the form in which column names are compared."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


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


def is_latitude(name: str) -> bool:
    return _matches(_LATITUDE, name)


def is_longitude(name: str) -> bool:
    return _matches(_LONGITUDE, name)


def is_coordinate(name: str) -> bool:
    """x, y, lat, lon, ..."""
    return _matches(_COORDINATE, name) or is_latitude(name) or is_longitude(name)


def is_embedding(name: str) -> bool:
    """embedding, emb_12, pixel7, ..."""
    return _matches(_EMBEDDING, name)


def is_vector(name: str) -> bool:
    """A column that must be the features, whatever it holds: embedding, vector, ..."""
    return _matches(_VECTOR, name)


def is_text(name: str) -> bool:
    """text, sentence, abstract, ..."""
    return _matches(_TEXT, name)


def is_cost(name: str) -> bool:
    """A value of which less is better: distance, travel_time, km, ..."""
    return _matches(_COST, name)


def is_rating(name: str) -> bool:
    """A value of which more is better: rating, score, similarity, ..."""
    return _matches(_RATING, name)


def is_item(name: str) -> bool:
    """A long table's items: item, movieId, facility, ..."""
    return _matches(_ITEM, name)


def is_record(name: str) -> bool:
    """A long table's records: userId, customer, origin, ..."""
    return _matches(_RECORD, name)


def is_demand(name: str) -> bool:
    """A long table's weights, where no column is a measurement."""
    return is_weight(name) or _matches(_DEMAND, name)


def is_familiar(name: str) -> bool:
    """A word that heads a column far more often than it stands in one, as Norway's NO may."""
    named = any(test(name) for test in (identifies, is_site, is_item, is_record))
    return (named or _matches("text|label|category|group", name)) and fold(name) not in ("no", "nr")


def family(name: str) -> str | None:
    """Return the part that numbered columns share: "pixel" for pixel0, pixel1, ..."""
    stem = re.sub(r"\d+", "", name)
    return None if stem == name else stem.casefold()

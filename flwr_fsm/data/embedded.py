"""A table's images or texts as features."""

from dataclasses import dataclass, field

from flwr_fsm.arrays import Floats
from flwr_fsm.data import column_names
from flwr_fsm.data.column_names import fold
from flwr_fsm.data.columns import assign_roles
from flwr_fsm.data.feature_cache import cached, digest
from flwr_fsm.data.folders import model_stamp
from flwr_fsm.data.layout import Layout, matches
from flwr_fsm.data.readers.table import Column, Table, listing
from flwr_fsm.errors import InputError


@dataclass(frozen=True)
class Embedding:
    """How a catalogue of images or texts became features."""

    model: str
    side: int | None
    files_digest: str
    of_text: bool = field(default=False, repr=False)


def embed_items(table: Table, text: Column | None, model: str | None) -> tuple[Floats, Embedding]:
    """Embed a catalogue's `text`, or else its images."""
    from flwr_fsm.data import embedding
    from flwr_fsm.data.readers import image_files

    if text:
        model = model or embedding.DEFAULT_TEXT_MODEL
        return _embed_text(table, text, model), Embedding(model, None, digest(text.text()), True)
    model = model or embedding.DEFAULT_MODEL
    side = image_files.embedding_side(table.images, model)
    features = image_files.embed_files(table.images, model, side)
    return features, Embedding(model, side, image_files.digest_files(table.images))


def embed_records(
    table: Table, text: Column | None, model: str | None, items: Embedding | None
) -> Floats:
    """Embed a site's `text`, or else its images, as the catalogue's `items` were."""
    from flwr_fsm.data import embedding
    from flwr_fsm.data.readers.image_files import embed_files

    if items is None or items.of_text != bool(text):
        raise InputError(f"{table.source}: these are images, but the catalogue's items are not")
    model = model or (embedding.DEFAULT_TEXT_MODEL if text else embedding.DEFAULT_MODEL)
    if model != items.model:
        raise InputError(
            f"{table.source}: the catalogue was embedded with {items.model!r}, "
            f"but this site's model is {model!r}"
        )
    return _embed_text(table, text, model) if text else embed_files(table.images, model, items.side)


def text_column(table: Table, layout: Layout) -> Column:
    """Return the column to embed: the one named so, or the only text that is not the ids."""
    named = [each for each in table.columns if each.name] or table.columns
    lone = named if len(named) == 1 and table.matrix is None else ()
    if layout.text_column and not lone:
        found = [table.column(layout.text_column)]
    else:
        texts = [each for each in table.columns if not each.numeric]
        texts = [each for each in texts if not matches(each.name, layout.ignore_columns)]
        found = [each for each in texts if fold(each.name) == "text"]
        found = found or [each for each in texts if column_names.is_text(each.name)] or [*lone]
        if not found and table.matrix is None:
            roles = assign_roles(table, layout)
            found = [] if roles.features else [each for each in texts if each is not roles.id]
    if len(found) > 1:
        raise InputError(
            f"{table.source}: any of {listing([each.name for each in found])} could be the text. "
            "Pass --text-column"
        )
    if not found or not _has_words(found[0]):
        raise InputError(
            f"{table.source}: a model embeds images or text, but these are numbers. "
            "Leave --model out, or name a column of text with --text-column"
        )
    if not table.named and table.row_numbers is not None and layout.header is None:
        first, *rest = found[0].text(slice(200))
        if " " not in first and 2 * sum(" " in each for each in rest) > len(rest):
            raise InputError(
                f"{table.where(0)}: {first!r} could be a column name or a text. "
                "Pass --header or --no-header"
            )
    return found[0]


def _has_words(column: Column) -> bool:
    """The e of an exponent is no word."""
    letters = "".join(column.text(slice(1, 200))) or column.text(slice(1))[0]
    return not column.numeric and any(each.isalpha() and each not in "eE" for each in letters)


def _embed_text(table: Table, column: Column, model: str) -> Floats:
    from flwr_fsm.data import embedding

    texts = list(map(str, table.labels(column)))
    key = [model_stamp(model), digest(texts)]
    return cached("text", key, lambda: embedding.embed_texts(texts, model))

"""The categories of the training frame, which XGBoost stores from 3.1 on."""

import re
from itertools import pairwise

from quickwood.forest import Categories
from quickwood.forest.arrays import expect, require_offsets
from quickwood.forest.categories import Category
from quickwood.importers.document import Section, unknown_field
from quickwood.importers.xgboost import fields
from quickwood.importers.xgboost.objectives import Version

# By the `type` of a list of integers. Unsigned values may be stored as the signed ones with the same bits.
INTEGER_TYPES = {9: "i8", 10: "u1", 11: "i8", 12: "u2", 13: "i8", 14: "u4", 15: "i8", 16: "u8"}
FIRST_WITH_SOUND_NAMES = (3, 4)


def read_categories(model: Section, version: Version) -> dict[int, Categories]:
    """Return the categories of each column whose list was stored, and stored whole."""
    if "cats" not in model:
        return {}
    categories, lists = {}, model.section("cats").only(fields.CATEGORY_LISTS)
    for column, stored in enumerate(lists.sections("enc", "category list")):
        stored.only(fields.CATEGORY_LIST)
        values = _read_names(stored, version) if "offsets" in stored else _read_integers(stored)
        expect(len(set(values)) == len(values), f"{stored.name} holds a category twice")
        if values:
            categories[column] = Categories(values, unseen="refuse")
    return categories


def _read_integers(stored: Section) -> tuple[Category, ...]:
    if (kind := stored.integer("type")) not in INTEGER_TYPES:
        raise unknown_field(f"type={kind}", stored.name)
    return tuple(stored.integers("values").astype(INTEGER_TYPES[kind]).tolist())


def _read_names(stored: Section, version: Version) -> tuple[Category, ...]:
    """Return the names, or none if they may be damaged.

    Releases 3.1 to 3.3 count the offsets of pandas' names in characters, and then keep only that many bytes.
    They count Arrow's in bytes, and do not say which they did. A later release saves such a list as it is.
    """
    key = "utf8_bytes" if "utf8_bytes" in stored else "values"  # Release 3.5 renamed it.
    offsets, data = stored.integers("offsets"), stored.integers(key).astype("u1").tobytes()
    if len(offsets) == 0:
        return ()
    require_offsets(offsets, len(data), "category names")
    try:
        names = tuple(data[begin:end].decode() for begin, end in pairwise(offsets))
    except UnicodeDecodeError:
        return ()
    if version < FIRST_WITH_SOUND_NAMES and (not data.isascii() or _are_pieces_of_reprs(names)):
        return ()
    return names


def _are_pieces_of_reprs(names: tuple[str, ...]) -> bool:
    """The same releases print bytes and tuples, and cut the text up by the values' own lengths."""
    text = "".join(names)
    if text.startswith(("b'", 'b"')):
        return not all(re.fullmatch("b(['\"]).*\\1", name) for name in names)
    return text.startswith("(") and not re.search(r"[)\]]", names[0])

"""The ways in which a file may spell one category, from the nearest to the loosest."""

import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from itertools import groupby

from quickwood.forest.categories import category_of

INVISIBLE = dict.fromkeys(map(ord, "\u200b\u2060\ufeff"))
WHOLE = re.compile(r"(?:\+|(-))?([0-9]+)(?:\.0+|,0{1,2})?")  # 1,000 is not 1.
INTERVAL = re.compile(r"([(\[])([^,]+), ?([^,]+)([)\]])")
MOMENT = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:\d\d(\.\d{1,6}0*)?)?(Z|[+-]\d\d:?\d\d)?")
DURATION = re.compile(r"(-?\d+ days) \+?(\d\d:\d\d:\d\d)(\.\d*[1-9])?\.?0*")


def plain_form(text: str) -> str:
    """Return text without what the eye cannot see: padding, the kind of a space, and Unicode form."""
    if not text.isascii():
        # NFKC would also turn numerals of the kind "No", such as the 2 of a square, into plain digits.
        runs = groupby(text.translate(INVISIBLE), lambda it: unicodedata.category(it) == "No")
        text = "".join(unicodedata.normalize("NFC" if stays else "NFKC", "".join(run)) for stays, run in runs)
    return " ".join(text.split())


def loose_form(text: str) -> str:
    """Also without letter case, and with one spelling for a whole number, a date or an interval."""
    text = plain_form(text)
    if found := INTERVAL.fullmatch(text):
        return f"{found[1]}{_one_spelling(found[2])}, {_one_spelling(found[3])}{found[4]}".casefold()
    return _one_spelling(text).casefold()


def trimmed_form(category: str) -> str:
    """Also as a spreadsheet saves 250.10. None adds zeros, so a cell is never put in this form."""
    text = loose_form(category)
    return text.rstrip("0") if re.fullmatch(r"-?[0-9]+\.[0-9]+", text) else text


# The form of a cell, and that of the categories with which it is then compared.
COMPARISONS: tuple[tuple[Callable[[str], str], Callable[[str], str]], ...] = (
    (plain_form, plain_form),
    (loose_form, loose_form),
    (loose_form, trimmed_form),
)


def _one_spelling(text: str) -> str:
    if found := WHOLE.fullmatch(text):
        return (found[1] or "") + (found[2].lstrip("0") or "0")
    if found := DURATION.fullmatch(text):
        return f"{found[1]} {found[2]}{found[3] or ''}".removesuffix(" 00:00:00")
    if MOMENT.fullmatch(text):
        with suppress(ValueError, OverflowError):
            return str(category_of(datetime.fromisoformat(text)))
    return text

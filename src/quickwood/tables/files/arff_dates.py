"""ARFF dates, whose patterns are those of Java's `SimpleDateFormat`, with English names.

By hand, since `strptime` follows the locale, and has other rules for hours, fractions and two-digit years.
"""

import re
from datetime import UTC, date, datetime, timedelta

from quickwood.errors import InputError

ISO_8601 = "yyyy-MM-dd'T'HH:mm:ss"
EPOCH = datetime(1970, 1, 1)
# Not from `calendar`, whose names follow the locale.
MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
MONTH_NUMBERS = {name[:length]: number for number, name in enumerate(MONTHS, 1) for length in (3, None)}
PIECE = re.compile(r"([A-Za-z])\1*|''|'(?:[^']|'')*'|.", re.DOTALL)
NUMERIC_LETTERS = "yMdDHkKhmsS"
ZONE = r"(?:GMT|UTC)?[+-]\d\d?(?::?\d\d)?|GMT|UTC|Z"
WORDS = {"M": "[a-z]+", "E": "[a-z]+", "a": "[ap]m", "z": ZONE, "Z": ZONE, "X": ZONE}
HOURS = {"H": range(24), "k": range(1, 25), "K": range(12), "h": range(1, 13)}


class DatePattern:
    def __init__(self, pattern: str, label: str) -> None:
        pieces = [found[0] for found in PIECE.finditer(pattern)]
        self._fields = [piece for piece in pieces if _is_field(piece)]
        for field in self._fields:
            if field[0] not in NUMERIC_LETTERS and field[0] not in WORDS:
                raise InputError(
                    f"{label} has the date pattern {pattern!r}, whose {field!r} is not supported; "
                    "write the dates without it"
                )
        parts = map(_expression, pieces, [*pieces[1:], ""])
        # As in Weka, whatever follows the pattern is ignored.
        self._expression = re.compile("".join(parts) + r"(?!\d)", re.IGNORECASE | re.ASCII)
        self.has_zone = any(WORDS.get(field[0]) == ZONE for field in self._fields)
        self._first_year = datetime.now(UTC).year - 80  # Java's rule for years of two digits.

    def milliseconds(self, text: str) -> int | None:
        """Return the time since 1970, or None if the text is not a date of this pattern."""
        if not (found := self._expression.match(text)):
            return None
        try:
            moment = self._moment(dict(zip(self._fields, found.groups(), strict=True)))
        except (ValueError, KeyError, OverflowError):
            return None
        return (moment - EPOCH) // timedelta(milliseconds=1)

    def _moment(self, texts: dict[str, str]) -> datetime:
        numbers = {"y": 1970, "M": 1, "d": 1, "m": 0, "s": 0, "S": 0}
        hour, is_afternoon, offset = 0, False, timedelta()
        for field, text in texts.items():
            letter = field[0]
            if field in ("y", "yy") and len(text) == 2:
                numbers["y"] = self._first_year + (int(text) - self._first_year) % 100
            elif letter in HOURS:
                hour = HOURS[letter][HOURS[letter].index(int(text))] % len(HOURS[letter])
            elif _is_numeric(field):
                numbers[letter] = int(text)
            elif letter == "M":
                numbers["M"] = MONTH_NUMBERS[text.lower()]
            elif letter == "a":
                is_afternoon = text.lower() == "pm"
            elif letter != "E":
                offset = _offset(text)
        day = date(numbers["y"], numbers["M"], numbers["d"])
        if "D" in numbers:
            day = date(day.year, 1, 1) + timedelta(numbers["D"] - 1)
            if day.year != numbers["y"]:
                raise ValueError("the year has no such day")
        hour += 12 * (is_afternoon and hour < 12)
        clock = hour, numbers["m"], numbers["s"], 1000 * numbers["S"]
        return datetime(day.year, day.month, day.day, *clock) - offset


def _is_field(piece: str) -> bool:
    return piece.isascii() and piece.isalpha()


def _is_numeric(piece: str) -> bool:
    return _is_field(piece) and piece[0] in NUMERIC_LETTERS and not piece.startswith("MMM")


def _expression(piece: str, following: str) -> str:
    if _is_numeric(piece):  # The count of letters matters only where nothing else parts two numbers.
        return rf" *+(\d{{{len(piece)}}})" if _is_numeric(following) else r" *+(\d++)"
    if _is_field(piece):
        return f" *+((?>{WORDS[piece[0]]}))"
    return re.escape(piece[1:-1].replace("''", "'") if len(piece) > 2 else piece[0])


def _offset(zone: str) -> timedelta:
    if not (found := re.search(r"([+-])(\d\d?):?(\d\d)?$", zone)):
        return timedelta()
    return int(found[1] + "1") * timedelta(hours=int(found[2]), minutes=int(found[3] or 0))

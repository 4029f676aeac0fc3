"""Whether a point or a comma marks a CSV file's decimals, and so what 6,418 and 6.418 are.

A file has one mark, which any number such as 0.5, 6.418,5 or 1,234,567 proves. The other one separates
thousands, but only in a column that has such a proof of its own, since a file may be pasted together from
two sources. A proof counts wherever it is, so the rows before it wait for it.
"""

import re
from collections.abc import Iterable
from typing import Any

import pyarrow.compute as pc

from quickwood.errors import InputError, option
from quickwood.forest.arrays import Array
from quickwood.tables.fields import Field

MARK_NAMES = {".": "point", ",": "comma"}
OTHER_MARK = {".": ",", ",": "."}
SPACERS = " '\u2019\u00a0\u2009\u202f"  # These only ever separate thousands.

# Both Arrow and `re` read these patterns.
_SIGN, _PADDING = "[+\u2212-]?", '[ \t\u00a0\u202f"]*'


def _groups(separators: str) -> str:
    """Digits in threes or, as in India, in twos before the last three."""
    three, two = f"[{separators}][0-9]{{3}}", f"[{separators}][0-9]{{2}}"
    return f"[1-9][0-9]{{0,2}}({three})+|[1-9][0-9]?({two})+{three}"


def _cell(number: str) -> str:
    return f"^{_PADDING}{_SIGN}({number}){_PADDING}$"


# Each is by the decimal mark.
GROUPED = {
    mark: _cell(f"({_groups(other + SPACERS)})([{mark}][0-9]+)?") for mark, other in OTHER_MARK.items()
}
_INNER_GROUPS = {",": "+", ".": ""}  # Four groups with points between them may be an IP address.
_GROUPED_PROOF = {  # Such as 6,418.5 and 1,234,567.
    mark: _cell(
        f"({_groups(other + SPACERS)})[{mark}][0-9]+"
        f"|[1-9][0-9]{{0,2}}([{other}][0-9]{{2,3}}){_INNER_GROUPS[other]}[{other}][0-9]{{3}}"
    )
    for mark, other in OTHER_MARK.items()
}
_PLAIN_PROOF = {  # Such as 2.5 and 0.125, but not 2.500.
    mark: _cell(
        f"(0[0-9]*|[0-9]{{4,}})?[{mark}][0-9]+|[0-9]+[{mark}]([0-9]{{0,2}}|[0-9]{{4,}})"
        f"|[0-9]*[{mark}][0-9]*[eE][+-]?[0-9]+"
    )
    for mark in MARK_NAMES
}
_EITHER = {mark: _cell(f"[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}") for mark in MARK_NAMES}
ANY_GROUPED = "|".join(GROUPED.values())


class DecimalMark:
    """What the numbers of one file have shown so far."""

    def __init__(self, delimiter: str, stated: str | None) -> None:
        self.mark, self._is_stated, self._delimiter = stated, stated is not None, delimiter
        self._has_seen_marks = False
        self._proven: set[tuple[Field, str]] = set()  # Columns, with the mark that each has proved.
        self._doubts: dict[tuple[Field, str], tuple[int, str]] = {}  # The first such cell, after its line.

    @property
    def is_in_doubt(self) -> bool:
        """Whether later rows could change how those seen so far are read."""
        return bool(self._doubts) or (self.mark is None and self._has_seen_marks)

    def may_learn_from(self, field: Field, cells: Any) -> bool:
        return not self._is_stated and (field, self.mark) not in self._proven and may_hold(cells, ".,")

    def learn(self, columns: Iterable[tuple[Field, Any]], places: Array) -> None:
        """Take in some rows of the columns of numbers."""
        marked = [(field, cells) for field, cells in columns if self.may_learn_from(field, cells)]
        self._has_seen_marks |= bool(marked)
        for mark in MARK_NAMES:
            for field, cells in marked if self.mark in (None, mark) else ():
                self._seek_proof(field, cells, mark)
        for field, cells in marked:
            for mark in MARK_NAMES:
                is_new = self._is_ambiguous(field, mark) and (field, mark) not in self._doubts
                if is_new and may_hold(cells, mark):
                    self._seek_doubt(field, cells, mark, places)
        self._doubts = {key: where for key, where in self._doubts.items() if self._is_ambiguous(*key)}

    def settle(self) -> None:
        """Decide at the file's end, or refuse."""
        # Semicolons come from the countries where a point can separate thousands.
        usual = "." if self.mark is None and self._delimiter != ";" else None
        for (field, mark), (line, cell) in self._doubts.items():
            if mark != usual:
                cause = f"the {MARK_NAMES[mark]} may mark decimals or thousands"
                either = option("decimal", mark) + " for decimals, or " + option("decimal", OTHER_MARK[mark])
                raise InputError(
                    f"line {line}, {field.label} holds {cell!r}, where {cause}; pass "
                    + either
                    + " for thousands"
                )
        self.mark, self._doubts = self.mark or ".", {}

    def ungrouped(self, cells: Any) -> Any:
        """Return the cells without their thousands separators."""
        mark = self.mark or "."
        separators = OTHER_MARK[mark] + SPACERS
        if not may_hold(cells, separators):
            return cells
        is_grouped = matching(cells, GROUPED[mark])
        if not pc.any(is_grouped).as_py():
            return cells
        return pc.if_else(is_grouped, pc.replace_substring_regex(cells, f"[{separators}]", ""), cells)

    def _is_ambiguous(self, field: Field, mark: str) -> bool:
        """Whether, in this column, that mark between one digit and three has two readings."""
        return mark != self.mark and (field, self.mark) not in self._proven

    def _seek_doubt(self, field: Field, cells: Any, mark: str, places: Array) -> None:
        if (row := pc.index(matching(cells, _EITHER[mark]), True).as_py()) >= 0:
            self._doubts[field, mark] = places[row], cells[row].as_py()

    def _seek_proof(self, field: Field, cells: Any, mark: str) -> None:
        is_plain = may_hold(cells, mark) and _any_matches(cells, _PLAIN_PROOF[mark])
        # Among commas, "2,5" may be a list, so it does not speak for the file.
        is_decisive = is_plain and (mark != self._delimiter or self.mark == mark)
        is_decisive = is_decisive or _any_matches(cells, _GROUPED_PROOF[mark])
        if is_plain or is_decisive:
            self._proven.add((field, mark))
        if is_decisive:
            self.mark = mark


def matching(cells: Any, pattern: str) -> Any:
    return pc.match_substring_regex(cells, pattern)


def may_hold(cells: Any, characters: str) -> bool:
    """Search all of a column's text at once. False is certain; a slice may give True for its neighbours."""
    texts = (part.buffers()[2] for part in getattr(cells, "chunks", [cells]))
    wanted = [character.encode() for character in characters]
    return any(it in data for data in (text.to_pybytes() for text in texts if text) for it in wanted)


def _any_matches(cells: Any, pattern: str) -> bool:
    """The first cell usually decides, and Arrow would compile the pattern again for each column."""
    if len(cells) and re.match(pattern, cells[0].as_py() or ""):
        return True
    return bool(pc.any(matching(cells, pattern)).as_py())

"""The refusals that quickwood raises, and the options that their messages mention.

An option is a keyword in Python and a flag in a command. A message therefore keeps it as data:

    error = ModelError("a GPU does not run this; use " + option("device", "cpu"))

`str(error)` ends in `device='cpu'`, and the command prints `--device cpu`. Join the parts with `+`, since an
f-string keeps only Python's spelling.
"""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self, SupportsInt

import numpy as np

NO_VALUE = ...
# The keywords whose flag is not just the keyword with dashes.
FLAGS = {
    "cache_bytes": "--cache-size",
    "folder": "-o",
    "input_ranges": "--input-range",
    "n_rows": "--rows",
    "output": "--for",
}
PLAIN_WORD = re.compile(r"[\w:.+-]*\w")


@dataclass(frozen=True)
class Option:
    """A keyword argument that a message mentions, and the value that it shows with it, if any."""

    name: str
    value: object = NO_VALUE

    def __str__(self) -> str:
        return f"{self.name}=" if self.value is NO_VALUE else f"{self.name}={self.value!r}"


@dataclass(frozen=True, repr=False)
class Placeholder:
    """Words that differ between Python and a command, such as what stands for an option's value."""

    in_python: str
    in_command: str

    def __repr__(self) -> str:
        return self.in_python


@dataclass(frozen=True)
class Row:
    """A row that a message mentions, counted from 0 among those that were given."""

    index: int

    def __str__(self) -> str:
        return f"row {self.index}"


class Message(str):
    """Text as Python's users read it, which also keeps its `parts`: plain strings, options and rows."""

    parts: tuple[str | Option | Placeholder | Row, ...]

    def __new__(cls, *parts: str | Option | Placeholder | Row) -> Self:
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = tuple(it for part in parts for it in getattr(part, "parts", [part]))
        return message

    def __add__(self, other: str) -> "Message":
        return Message(self, other)

    def __radd__(self, other: str) -> "Message":
        return Message(other, self)

    def renamed(self, names: Mapping[str, str]) -> "Message":
        """Return the message for a caller that has its own names for some of the options."""

        def rename(part: Option) -> Option:
            return replace(part, name=names.get(part.name, part.name))

        return Message(*(rename(it) if isinstance(it, Option) else it for it in self.parts))


def option(name: str, value: object = NO_VALUE) -> Message:
    """Mention an option, to be joined to the rest of a message with `+`."""
    return Message(Option(name, value.item() if isinstance(value, np.generic) else value))


def at_row(index: SupportsInt) -> Message:
    """Begin a message with its row, in place of which the reader of a file can put a line."""
    return Message(Row(int(index)))


CATEGORY_LISTS = option("categories", Placeholder("{column: list}", "FILE.json"))


def message_of(raised: BaseException | str) -> Message:
    """Return the message of any error or warning, with the options that it was given."""
    given = raised.args[0] if isinstance(raised, BaseException) and len(raised.args) == 1 else None
    return Message(
        given if isinstance(given, Message) else raised if isinstance(raised, str) else str(raised)
    )


def with_flags(message: str) -> str:
    """Return a message with the options that it mentions as a command takes them."""
    return "".join(map(_in_command, getattr(message, "parts", [message])))


def _in_command(part: object) -> str:
    if isinstance(part, Placeholder):
        return part.in_command
    if not isinstance(part, Option):
        return str(part)
    flag = FLAGS.get(part.name, f"--{part.name.replace('_', '-')}")
    if part.value is NO_VALUE or part.value is True:
        return flag
    if part.value is False:
        return f"--no-{flag[2:]}"
    value = _in_command(part.value)
    if isinstance(part.value, str) and not PLAIN_WORD.fullmatch(value):
        value = shlex.quote(value) if "'" in value else f"'{value}'"
    return f"{flag} {value}"


class QuickwoodError(Exception):
    """Base of every refusal. Its message names the cause and the way out."""

    @property
    def message(self) -> Message:
        """The message, with the options that it mentions kept apart from its text."""
        return message_of(self)

    @property
    def option(self) -> str | None:
        """The name of the keyword argument that the refusal concerns, if there is one."""
        return next((part.name for part in self.message.parts if isinstance(part, Option)), None)


class ModelError(QuickwoodError, ValueError):
    """The model is damaged, or uses something that cannot be reproduced."""


class DamageError(ModelError):
    """The model contradicts itself or its format. Whatever opened it knows the way out, and adds that."""


class InputError(QuickwoodError, ValueError):
    """The rows do not fit the model."""


class NotANumberError(InputError):
    """A text file has something else where a number belongs. `column` is as the message describes it."""

    def __init__(self, message: str, column: str | None = None) -> None:
        super().__init__(message)
        self.column = column


class OptionError(QuickwoodError, ValueError):
    """An option has a value that is unknown or does not apply."""


class DeviceError(QuickwoodError, RuntimeError):
    """The GPU, its driver or its libraries are missing, or it has too little memory."""


class ToolError(QuickwoodError, RuntimeError):
    """A simulator, a synthesiser or a compiler is missing, or it failed."""


class ServerError(QuickwoodError, RuntimeError):
    """A server cannot start, cannot be reached, or cannot answer now."""

"""What the three architectures have in common, as the rest of the package sees them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from quickwood.errors import ModelError, OptionError, option
from quickwood.forest.arrays import Array
from quickwood.fpga.numbers.twin import Twin
from quickwood.fpga.numbers.words import Word, lane_bits
from quickwood.fpga.text import template

MAX_DEPTH = 256  # Where every level has registers of its own.


@dataclass(frozen=True, kw_only=True)
class Streams:
    """Rows and scores are little-endian C integers, or floats, one after another."""

    word: Word
    score_bits: int
    words_a_beat: int
    scores_a_beat: int

    @property
    def word_lane(self) -> int:
        return lane_bits(self.word.bits)

    @property
    def score_lane(self) -> int:
        return lane_bits(self.score_bits)

    @property
    def in_bits(self) -> int:
        return self.word_lane * self.words_a_beat

    @property
    def out_bits(self) -> int:
        return self.score_lane * self.scores_a_beat

    def pack(self, words: Array) -> bytes:
        """Return rows as bytes. A row that is narrower than a beat is padded with zeros."""
        padded = np.pad(words, [(0, 0), (0, -words.shape[1] % self.words_a_beat)])
        return padded.astype(f"<u{self.word_lane // 8}").tobytes()

    def pack_scores(self, sums: Array) -> bytes:
        padded = np.pad(sums, [(0, 0), (0, -sums.shape[1] % self.scores_a_beat)])
        return padded.astype(f"<i{self.score_lane // 8}").tobytes()

    def result_bytes(self, n_outputs: int) -> int:
        """Return the size of one row's scores."""
        return max(n_outputs, self.scores_a_beat) * self.score_lane // 8

    def unpack(self, data: bytes, n_outputs: int) -> Array:
        sums = np.frombuffer(data, f"<i{self.score_lane // 8}")
        return sums.reshape(-1, max(n_outputs, self.scores_a_beat))[:, :n_outputs]

    @property
    def sizes(self) -> dict[str, int]:
        """The widths, by the names that templates use."""
        return {
            "kind": int(self.word.kind),
            "word_bits": self.word.bits,
            "word_lane": self.word_lane,
            "score_bits": self.score_bits,
            "score_lane": self.score_lane,
            "words_a_beat": self.words_a_beat,
            "scores_a_beat": self.scores_a_beat,
            "in_bits": self.in_bits,
            "out_bits": self.out_bits,
        }


class Hardware(ABC):
    """A circuit. Its top level is `<name>_axis`."""

    architecture: ClassVar[str]
    languages: ClassVar[tuple[str, ...]]
    is_loaded: ClassVar[bool] = True  # Whether the model arrives over a stream.
    name: str
    streams: Streams
    operand_bits: int | None = None  # Of the multipliers that linear leaves use.

    def check_language(self, language: str) -> None:
        if language not in self.languages:
            raise OptionError(
                f"the {self.architecture} architecture is written in {' or '.join(self.languages)}, "
                f"not {language!r}; choose such a language, or another " + option("architecture")
            )

    @abstractmethod
    def sources(self, language: str) -> dict[str, str]:
        """Return the design's files by name, each after those that it needs."""

    @abstractmethod
    def program(self, twin: Twin) -> "Program":
        """Return how this hardware runs a model, or refuse with the capacity that the model needs."""

    @abstractmethod
    def facts(self) -> dict[str, int]:
        """Return the circuit's dimensions, for a report."""

    def render(self, file_name: str, **values: object) -> str:
        """Render a template, with the values that every one may use."""
        shared = self.streams.sizes | {"name": self.name, "is_loaded": self.is_loaded}
        return template(file_name, **shared | values)

    @property
    def measured_top(self) -> str:
        """The module whose size and clock are reported."""
        return f"{self.name}_axis"


@dataclass(frozen=True)
class Program:
    latency_cycles: int  # From the clock edge that takes a row's first beat to the one that takes its last.
    cycles_a_row: int
    image: bytes | None = None  # For the model stream; None where the model is the circuit.


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ModelError(f"a tree has more than {MAX_DEPTH} levels; use " + option("architecture", "engines"))

"""The settings that the tuner tries, in stages. Each candidate is plain data, which `Model` takes."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, TypeAlias

from quickwood.cpu.bolt.options import MAX_PARTS, MAX_THRESHOLD, Bolt
from quickwood.cpu.planner import ENGINES, kernel_name
from quickwood.cuda.plan import KERNELS
from quickwood.forest import CascadeForest, Forest

Options: TypeAlias = dict[str, Any]
Variations: TypeAlias = Callable[[Options], Iterator[Options]]

THRESHOLDS = range(2, 11)
SLOT_BYTES = 6
# Building Bolt, with room for a slow machine: its kernel, each leaf's path, and each key.
KERNEL_SECONDS, LEAF_SECONDS, KEY_SECONDS = 0.3, 30e-6, 1e-6


@dataclass
class Trial:
    """A candidate, and its best time for a call or why it has none."""

    options: Options
    seconds: float | None = None
    skipped: str | None = None


@dataclass
class Space:
    forest: Forest | CascadeForest
    asked: Options  # What the user compiled with.
    most_threads: int
    cache_bytes: int
    trials: list[Trial] = field(default_factory=list)

    def stages(self, rows_are_resident: bool) -> list[Variations]:
        if self.asked["device"] == "cpu":
            uses_bolt = self.asked["engine"] in ("auto", "bolt") or isinstance(self.asked["engine"], dict)
            return [self._engines, *([self._thresholds, self._parts] if uses_bolt else []), self._threads]
        stages = [_launch("kernel", *KERNELS), _launch("block_rows", 8, 16, 32, 64, 128, 256, 512)]
        stages.append(_launch("block_threads", 128, 256, 1024))
        if not rows_are_resident:
            stages += [_launch("chunk_bytes", 2**21, 2**23, 2**26), _launch("n_streams", 3, 12)]
        return stages

    def build_seconds(self, options: Options) -> float:
        """Return about how long a Bolt candidate takes to build. The other engines take little."""
        if not isinstance(engine := options.get("engine"), dict):
            return 0.0
        threshold = 7 if engine["cluster_threshold"] is None else engine["cluster_threshold"]
        return KERNEL_SECONDS + LEAF_SECONDS * self._n_leaves + KEY_SECONDS * self._n_keys(threshold)

    @property
    def _n_leaves(self) -> int:
        return sum(forest.trees.n_leaves for forest in self.forest.forests)

    def _n_keys(self, threshold: int) -> int:
        return -(-self._n_leaves // (threshold + 1)) << threshold

    def _engines(self, found: Options) -> Iterator[Options]:
        asked = self.asked["engine"]
        kinds = [kind for kind in ENGINES if kind.name != "bolt" and asked in ("auto", kind.name)]
        names = dict.fromkeys([*(kind.name for kind in kinds), *map(kernel_name, kinds)])
        return ({**found, "engine": name} for name in names if name != asked)

    @property
    def _given_bolt(self) -> Options:
        engine = self.asked["engine"]
        return {**(engine if isinstance(engine, dict) else asdict(Bolt())), "spin": False}

    def _thresholds(self, found: Options) -> Iterator[Options]:
        """Around a given threshold; otherwise first the shortest dictionary whose table fits the cache."""
        bolt = self._given_bolt
        if (given := bolt["cluster_threshold"]) is not None:
            order = [given + step for step in (1, -1, 2, -2) if 0 <= given + step <= MAX_THRESHOLD]
        else:
            fitting = [n for n in THRESHOLDS if SLOT_BYTES * self._n_keys(n) <= self.cache_bytes]
            order = [*reversed(fitting), *(n for n in THRESHOLDS if n not in fitting)]
        return ({**found, "engine": {**bolt, "cluster_threshold": n}} for n in order)

    def _parts(self, found: Options) -> Iterator[Options]:
        """Partition the fastest Bolt, unless even a perfect split among the cores could not win."""
        timed = [(it.seconds, it.options.get("engine", self.asked["engine"])) for it in self.trials]
        bolts = [(seconds, it) for seconds, it in timed if seconds and (it == "bolt" or isinstance(it, dict))]
        if not bolts:
            return
        seconds, best = min(bolts, key=lambda pair: pair[0])
        if seconds > self.most_threads * min(seconds for seconds, _ in timed if seconds):
            return
        bolt = {**best, "spin": False} if isinstance(best, dict) else self._given_bolt
        d, t = bolt["dictionary_parts"], bolt["table_parts"]
        counts = [1 << power for power in range(self.most_threads.bit_length())]
        near = [(d // 2, t), (d, t // 2), (2 * d, t), (d, 2 * t)] if d * t > 1 else []
        grid = [(a, b) for a in counts for b in counts if a * b <= self.most_threads]
        for a, b in dict.fromkeys(near + grid):
            if (a, b) != (d, t) and 1 <= a * b <= MAX_PARTS:
                yield {**found, "engine": {**bolt, "dictionary_parts": a, "table_parts": b}}

    def _threads(self, found: Options) -> Iterator[Options]:
        return ({**found, "threads": 1 << power} for power in range((self.most_threads - 1).bit_length()))


def _launch(name: str, *values: object) -> Variations:
    return lambda found: ({"settings": {**found.get("settings", {}), name: value}} for value in values)


def describe(options: Options) -> str:
    """Name a candidate for people."""
    engine, threads = options.get("engine"), options.get("threads")
    if isinstance(engine, dict):
        threshold = "automatic" if engine["cluster_threshold"] is None else engine["cluster_threshold"]
        engine = f"bolt, threshold {threshold}, {engine['dictionary_parts']} x {engine['table_parts']} parts"
    settings = [f"{name} {value}" for name, value in options.get("settings", {}).items()]
    parts = [engine, threads and f"{threads} thread{'s' * (threads > 1)}", *settings]
    return ", ".join(filter(None, parts)) or "the default"

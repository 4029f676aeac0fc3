"""Dropping connections that stall, and making room when there are too many.

A request sets no timer. Twice a second the watchdog asks each connection where it is, and one that waits for
its client must have finished, or moved `LEAST_BYTES`, within `STALL_SECONDS`. So an upload may take any time
while it keeps coming, and a drip of single bytes may not.
"""

import asyncio
import logging
import socket
import struct
import sys
from collections import Counter
from dataclasses import dataclass
from enum import Enum, auto
from time import monotonic
from typing import Any, NamedTuple, Protocol

from quickwood.serve.metrics import CROWDED, STALLED
from quickwood.serve.settings import LEAST_BYTES, STALL_SECONDS, Refusal

TICK_SECONDS = 0.5
LOG_SECONDS = 10  # Between two lines about one protocol.
CONNECTIONS_PER_TURN = 256  # So many are examined before requests get a turn.
# The option that gives a TCP socket's counters, and where the bytes sent and received are among them.
TCP_COUNTERS = {"linux": (11, struct.Struct("=120xQQ")), "darwin": (0x106, struct.Struct("=64xQ16xQ"))}


class Stage(Enum):
    ARRIVING = auto()  # A new connection is here too: it owes its first request.
    WORKING = auto()
    LEAVING = auto()
    IDLE = auto()


STALLS = {Stage.ARRIVING: "whose request had stalled", Stage.LEAVING: "whose answer was not being read"}


class State(NamedTuple):
    stage: Stage
    request: object  # Any object that is another for each request.
    n_bytes: int = 0  # It grows as the request arrives, or the answer leaves.


class Connection(Protocol):
    def state(self) -> State: ...

    def drop(self, refusal: Refusal) -> None: ...


@dataclass(slots=True)
class Progress:
    """When a connection last got anywhere."""

    state: State
    time: float
    is_flowing: bool = False  # It got there by moving bytes, not by a change of stage.


class Watchdog:
    """Of one protocol's connections to one worker. It runs on the event loop."""

    def __init__(self, protocol: str, most_connections: int, cells: Any) -> None:
        self.most_connections = most_connections
        self._protocol, self._cells = protocol, cells
        self._progress: dict[Connection, Progress] = {}
        self._unlogged: Counter[str] = Counter()
        self._time, self._logged_at = 0.0, -float(LOG_SECONDS)

    def start(self) -> None:
        self._task = asyncio.create_task(self._watch())

    def add(self, connection: Connection) -> None:
        if connection not in self._progress:
            self._progress[connection] = Progress(connection.state(), self._time)

    def discard(self, connection: Connection) -> None:
        self._progress.pop(connection, None)

    def make_room(self) -> None:
        """Past the limit, drop the connections that will be missed least: several, to spread the cost."""
        if (n_excess := len(self._progress) - self.most_connections) <= 0:
            return
        n_spare = self.most_connections // 16 + 1
        latest = {connection: self._updated(connection) for connection in self._progress}
        waiting, idle, flowing = [], [], []
        for connection, progress in sorted(latest.items(), key=lambda pair: pair[1].time):
            if progress.is_flowing:
                flowing.append(connection)
            elif progress.state.stage is Stage.IDLE:
                idle.append(connection)
            elif progress.state.stage is not Stage.WORKING:
                waiting.append(connection)
        # The newest have had no time to send their requests.
        ranked = [*waiting[:-n_spare], *idle, *waiting[-n_spare:], *flowing]
        refusal = Refusal(503, f"the server is at its limit of {self.most_connections:,} connections; retry")
        cause = f"to keep within the limit of {self.most_connections:,}"
        for connection in ranked[: n_excess + n_spare - 1]:
            self._drop(connection, refusal, CROWDED, cause)

    async def _watch(self) -> None:
        refusal = Refusal(
            408, f"less than {LEAST_BYTES:,} bytes came in {STALL_SECONDS} seconds; send it without pauses"
        )
        before = monotonic()
        while True:
            await asyncio.sleep(TICK_SECONDS)
            # Time in which the worker itself stood still does not count against its clients.
            self._time += min((now := monotonic()) - before, 2 * TICK_SECONDS)
            before = now
            for at, connection in enumerate(list(self._progress), 1):
                if connection in self._progress:
                    progress = self._updated(connection)
                    if progress.state.stage in STALLS and self._time - progress.time >= STALL_SECONDS:
                        self._drop(connection, refusal, STALLED, STALLS[progress.state.stage])
                if at % CONNECTIONS_PER_TURN == 0:
                    await asyncio.sleep(0)
            self._log()

    def _updated(self, connection: Connection) -> Progress:
        progress, state = self._progress[connection], connection.state()
        if state.stage is not progress.state.stage or state.request is not progress.state.request:
            progress.state, progress.time, progress.is_flowing = state, self._time, False
        elif state.n_bytes >= progress.state.n_bytes + LEAST_BYTES:
            progress.state, progress.time, progress.is_flowing = state, self._time, True
        elif state.n_bytes < progress.state.n_bytes:
            progress.state = state
        return progress

    def _drop(self, connection: Connection, refusal: Refusal, cell: int, cause: str) -> None:
        del self._progress[connection]
        self._cells[cell] += 1
        self._unlogged[cause] += 1
        connection.drop(refusal)

    def _log(self) -> None:
        if self._unlogged and self._time - self._logged_at >= LOG_SECONDS:
            counts = ", ".join(f"{count:,} {cause}" for cause, count in self._unlogged.items())
            logging.getLogger("quickwood").warning("dropped %s connections: %s", self._protocol, counts)
            self._unlogged, self._logged_at = Counter(), self._time


def traffic_of(connection: socket.socket) -> tuple[int, int]:
    """Return the bytes that a TCP socket has sent and received, or zeros if the system does not say."""
    try:
        option, layout = TCP_COUNTERS[sys.platform]
        n_sent, n_received = layout.unpack(connection.getsockopt(socket.IPPROTO_TCP, option, layout.size))
    except (KeyError, OSError, struct.error):
        return 0, 0
    return n_sent, n_received

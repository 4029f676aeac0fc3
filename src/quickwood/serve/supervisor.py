"""The process that `quickwood serve` is. It answers no request: it keeps workers alive and up to date."""

import signal
import tempfile
import threading
import time
from collections.abc import Callable
from importlib.util import find_spec

from quickwood.errors import ModelError, ServerError
from quickwood.serve.children import Child
from quickwood.serve.interface import Change, Interface
from quickwood.serve.listeners import Handles, Listeners
from quickwood.serve.metrics import FIRST_REFUSAL, LOADED_AT, LOADS, REFUSAL_REASONS, RESTARTS, Metrics
from quickwood.serve.settings import DRAIN_SECONDS, Settings
from quickwood.serve.watcher import Reading, Watcher

NEEDED_MODULES = ("uvicorn", "httptools", "uvloop", "prometheus_client", "grpc", "google.protobuf")
POLL_SECONDS = 0.5
TICK_SECONDS = 0.05
WAY_OUT = "To change that on purpose, serve the new model under another name, or restart the server"
LONGEST_PAUSE = 8  # Seconds before replacing a worker, if they keep dying young.


def run_server(settings: Settings, say: Callable[[str, str], None]) -> None:
    """Serve until SIGTERM or SIGINT. `say` takes the kind of a line of the log, and its text."""
    for module in NEEDED_MODULES:
        if not (find_spec(module.partition(".")[0]) and find_spec(module)):
            raise ServerError(f"serving needs {module}; pip install 'quickwood[serve]'")
    with tempfile.TemporaryFile() as shared, Listeners() as listeners:
        shared.truncate(Metrics.n_bytes(len(settings.paths), settings.n_workers))
        supervisor = Supervisor(settings, listeners.open(settings, shared.fileno()), say)
        for url in listeners.urls:
            say("listening", url)
        if not (listeners.is_local or settings.token):
            say("warning", "anyone who can reach this host can use the models; set QUICKWOOD_TOKEN")
        numbers = signal.SIGTERM, signal.SIGINT
        previous = [signal.signal(number, lambda *_: supervisor.stop()) for number in numbers]
        try:
            supervisor.run(listeners.close)
        finally:
            for number, handler in zip(numbers, previous, strict=True):
                signal.signal(number, handler)


class Supervisor:
    """The main thread watches the files, and another keeps each worker."""

    def __init__(self, settings: Settings, handles: Handles, say: Callable[[str, str], None]) -> None:
        self._settings, self._handles, self._say = settings, handles, say
        self._metrics = Metrics(handles.metrics, list(settings.paths), settings.n_workers)
        self._parcels: dict[str, bytes] = {}
        self._proven: dict[str, bytes] = {}  # The last that every worker held.
        self._interfaces: dict[str, list[Interface]] = {name: [] for name in settings.paths}  # All so far.
        self._earlier_interfaces = dict(self._interfaces)  # Without the latest, which may be withdrawn.
        self._swapping = threading.Lock()
        self._holdings: list[tuple[dict[str, bytes], bool]] = [({}, False)] * settings.n_workers
        self._is_loaded = self._is_stopping = False
        self._failure: str | None = None
        self._starting = threading.Lock()  # Held while a worker inherits the sockets.

    def stop(self) -> None:
        self._is_stopping = True

    def _is_running(self) -> bool:
        return not self._is_stopping

    def _wait(self, seconds: float = float("inf"), until: Callable[[], bool] = lambda: False) -> bool:
        """Return whether the server is still running. It polls, since a signal's handler may take no lock."""
        deadline = time.monotonic() + seconds
        while self._is_running() and not until() and time.monotonic() < deadline:
            time.sleep(TICK_SECONDS)
        return self._is_running()

    def run(self, close_listeners: Callable[[], None]) -> None:
        keepers = [
            threading.Thread(target=self._keep, args=[slot]) for slot in range(self._settings.n_workers)
        ]
        for keeper in keepers:
            keeper.start()
        try:
            self._watch()
        finally:
            self.stop()
            with self._starting:
                close_listeners()
            for keeper in keepers:
                keeper.join()
        if self._failure:
            raise ServerError(self._failure)
        self._say("stopped", "every worker has finished")

    def _watch(self) -> None:
        watcher, n_models = Watcher(self._settings, self._is_running), len(self._settings.paths)
        while self._is_running():
            for reading in watcher.poll():
                self._take(reading)
            if not self._is_loaded and len(self._parcels) == n_models and self._wait(until=self._is_level):
                self._is_loaded = True
                if self._wait(until=self._is_level):
                    self._say("ready", ", ".join(self._settings.paths))
            self._wait(POLL_SECONDS)

    def _is_level(self) -> bool:
        return all(holding == (self._parcels, self._is_loaded) for holding in self._holdings)

    def _take(self, reading: Reading) -> None:
        name, cells = reading.name, self._metrics.supervised(reading.name)
        for warning in reading.warnings:
            self._say("warning", f"{name}: {warning}")
        if reading.parcel is None or reading.interface is None:
            if name not in self._parcels:
                raise ModelError(f"{name}: {reading.about}")
            self._keep_old(name, _unreadable(reading.about))
        elif change := next(filter(None, map(reading.interface.change_from, self._interfaces[name])), None):
            detail = f"the new one does not suit its callers: {change.detail}. {WAY_OUT}"
            self._keep_old(name, change._replace(detail=detail))
        else:
            with self._swapping:
                self._earlier_interfaces[name] = earlier = self._interfaces[name]
                self._interfaces[name] = earlier + [reading.interface] * (reading.interface not in earlier)
                self._parcels = self._parcels | {name: reading.parcel}
            cells[LOADS] += 1
            cells[LOADED_AT] = time.time()
            self._say("loaded", f"{name}: {reading.about}")

    def _keep_old(self, name: str, change: Change) -> None:
        self._metrics.supervised(name)[FIRST_REFUSAL + REFUSAL_REASONS.index(change.reason)] += 1
        self._say("error", f"{name} keeps its old model, since {change.detail}")

    def _withdraw(self, name: str, parcel: bytes, fault: str) -> None:
        """Go back from a model that a worker could not take, so that all workers, and later ones, agree."""
        with self._swapping:
            if self._parcels[name] is parcel and self._proven.get(name, parcel) is not parcel:
                self._parcels = self._parcels | {name: self._proven[name]}
                self._interfaces[name] = self._earlier_interfaces[name]
                self._keep_old(name, _unreadable(fault))

    def _keep(self, slot: int) -> None:
        pause = 0.0
        while self._wait(pause):
            began, pid, ending = time.monotonic(), None, "no process"
            try:
                with self._starting:
                    if not self._is_running():
                        return
                    worker = Child("worker", self._handles.descriptors)
            except OSError as error:
                ending = str(error)
            else:
                pid = worker.process.pid
                self._feed(worker, slot)
                ending = worker.end(DRAIN_SECONDS + 3)
            if self._is_running():
                self._mourn(f"worker {pid or slot} ended with {ending}")
            is_young = time.monotonic() - began < LONGEST_PAUSE
            pause = min(2 * pause + 0.25, LONGEST_PAUSE) if is_young else 0.0

    def _mourn(self, what: str) -> None:
        if self._is_loaded:
            self._metrics.supervised()[RESTARTS] += 1
            self._say("error", f"{what}; starting another")
        else:
            self._failure = f"{what} before the server was ready"
            self.stop()

    def _feed(self, worker: Child, slot: int) -> None:
        """Send a worker whatever it lacks, until it dies or the server stops."""
        held: dict[str, bytes] = {}
        news: dict[str, bytes] = {}

        def has_news() -> bool:
            return self._holdings[slot] != (self._parcels, self._is_loaded) or worker.pipe.poll()

        try:
            worker.ask((self._settings, self._handles, slot), self._is_running)
            self._say("started", f"worker {worker.process.pid}")
            while True:
                parcels, is_loaded = self._parcels, self._is_loaded
                news = {name: parcel for name, parcel in parcels.items() if parcel is not held.get(name)}
                for name, fault in worker.ask((news, is_loaded), self._is_running).items():
                    self._withdraw(name, news[name], fault)
                held, news, self._holdings[slot] = parcels, {}, (parcels, is_loaded)
                with self._swapping:
                    if self._is_level():
                        self._proven = self._parcels
                if not self._wait(until=has_news):
                    return
        except EOFError:
            for name, parcel in news.items() if self._is_running() else ():
                self._withdraw(name, parcel, "a worker died while it built it")


def _unreadable(fault: str) -> Change:
    return Change("unreadable", f"the new one does not load: {fault}")

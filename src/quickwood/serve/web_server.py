"""Uvicorn, set up as one of a worker's listeners."""

import asyncio
import socket
from contextlib import nullcontext
from functools import partial
from http import HTTPStatus
from typing import Any

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from quickwood.serve import json_text
from quickwood.serve.service import Service
from quickwood.serve.settings import DRAIN_SECONDS, MOST_HEAD_BYTES, Refusal
from quickwood.serve.watchdog import Stage, State, Watchdog, traffic_of
from quickwood.serve.web import Web

IDLE_SECONDS = 620  # Longer than load balancers keep a connection, so that they never reuse a closed one.
LAME_DUCK_SECONDS = 1  # Answers say "Connection: close" for this long before idle connections are closed.


class BoundedProtocol(HttpToolsProtocol):
    """Uvicorn's own would keep any amount of headers, and wait for ever for the rest of a request."""

    _n_loose_bytes = 0  # Received since the last that belonged to a body, or ended a head.
    _n_received = 0
    _last_whole: object = ()  # The scope of the last request that has arrived.

    def __init__(self, watchdog: Watchdog, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._watchdog = watchdog

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._watchdog.add(self)
        self._watchdog.make_room()

    def connection_lost(self, exc: Exception | None) -> None:
        self._watchdog.discard(self)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._n_loose_bytes += len(data)
        self._n_received += len(data)
        HttpToolsProtocol.data_received(self, data)
        if self._n_loose_bytes > MOST_HEAD_BYTES:
            cause = f"the headers are larger than the limit of {MOST_HEAD_BYTES:,} bytes"
            self.drop(Refusal(431, f"{cause}; send fewer"))

    def on_headers_complete(self) -> None:
        self._n_loose_bytes = 0
        HttpToolsProtocol.on_headers_complete(self)

    def on_body(self, body: bytes) -> None:
        self._n_loose_bytes = 0
        HttpToolsProtocol.on_body(self, body)

    def on_message_complete(self) -> None:
        self._last_whole = self.scope
        HttpToolsProtocol.on_message_complete(self)

    def state(self) -> State:
        if n_unsent := self.transport.get_write_buffer_size():
            # The system's own buffer is large, and hides a slow reader's progress for a long while.
            n_sent, _ = traffic_of(self.transport.get_extra_info("socket"))
            return State(Stage.LEAVING, None, n_sent or -n_unsent)
        cycle = self.cycle
        if self.pipeline or (cycle and not cycle.more_body and not cycle.response_complete):
            return State(Stage.WORKING, self.scope)
        if self.scope is self._last_whole:
            return State(Stage.IDLE, self.scope)
        return State(Stage.ARRIVING, self.scope, self._n_received)

    def drop(self, refusal: Refusal) -> None:
        transport, cycle = self.transport, self.cycle
        is_answered = cycle and cycle.scope is self.scope and cycle.response_started
        if self.scope and not (is_answered or transport.is_closing() or transport.get_write_buffer_size()):
            body = f"{json_text.dumps({'error': str(refusal)})}\n"
            transport.write(
                f"HTTP/1.1 {refusal.status} {HTTPStatus(refusal.status).phrase}\r\nconnection: close\r\n"
                f"content-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode()
            )
            transport.close()
            self.loop.call_later(0.1, transport.abort)  # To close is to wait until the client has read.
        else:
            transport.abort()


class WebServer(uvicorn.Server):
    def __init__(self, service: Service, listener: socket.socket, most_connections: int) -> None:
        self._watchdog = service.watchdog("http", most_connections)
        config = uvicorn.Config(
            Web(service),
            interface="asgi3",
            http=partial(BoundedProtocol, self._watchdog),  # type: ignore[arg-type]
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=IDLE_SECONDS,
            timeout_lame_duck=LAME_DUCK_SECONDS,
            timeout_graceful_shutdown=DRAIN_SECONDS,
        )
        super().__init__(config)
        self._listener = listener

    def capture_signals(self) -> Any:
        return nullcontext()  # The worker handles them, for all of its listeners.

    async def start(self) -> None:
        self._watchdog.start()
        self._task = asyncio.create_task(self.serve([self._listener]))

    async def drain(self) -> None:
        self.should_exit = True
        await self._task

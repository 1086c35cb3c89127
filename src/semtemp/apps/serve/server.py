"""uvicorn and the worker, each in a thread of its own."""

import asyncio
import socket
import threading
from collections.abc import Callable

import uvicorn

from semtemp.apps.serve import limits
from semtemp.apps.serve.access import Access
from semtemp.apps.serve.desk import Desk
from semtemp.apps.serve.offer import Offer
from semtemp.apps.serve.routes import make_app
from semtemp.apps.serve.worker import Worker

CLOSING_SECONDS = 2
# Longer than clients keep an idle connection, or one would now and then send on it as it is closed.
KEEP_ALIVE_SECONDS = 120


class Server:
    """Answers on a listening socket. `queue` replies can wait beyond those in the batch."""

    def __init__(
        self,
        offer: Offer,
        listener: socket.socket,
        access: Access,
        report: Callable[[str], None],
        queue: int = limits.DEFAULT_QUEUE,
    ) -> None:
        host, port = listener.getsockname()[:2]
        self.url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)  # each token leaves at once
        self._worker = Worker(offer)
        self._desk = Desk(offer, self._worker, offer.batch_size + queue, report)
        config = uvicorn.Config(
            make_app(offer, self._desk, access),
            log_config=None,
            log_level="critical",
            access_log=False,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=CLOSING_SECONDS,
        )
        self._uvicorn, self._events = uvicorn.Server(config), asyncio.new_event_loop()
        self._ended = threading.Event()
        threading.Thread(target=self._run, args=(listener,), name="semtemp-http", daemon=True).start()

    def wait(self) -> None:
        while not self._ended.wait(1):  # on Windows, only a wait with an end sees Ctrl-C
            pass

    def close(self) -> None:
        """Requests under way are told that the server is stopping."""
        self._events.call_soon_threadsafe(self._desk.close)
        self._uvicorn.should_exit = True
        self._ended.wait(2 * CLOSING_SECONDS)
        self._worker.close(CLOSING_SECONDS)

    def _run(self, listener: socket.socket) -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: self._events) as runner:
                runner.run(self._uvicorn.serve([listener]))
        finally:
            self._ended.set()

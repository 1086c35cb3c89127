"""One request from its body to its last byte, and its place in the queue meanwhile."""

import asyncio
import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from semtemp.apps.serve import limits
from semtemp.apps.serve.errors import RequestError, as_request_error
from semtemp.apps.serve.fields import Fields
from semtemp.apps.serve.offer import Offer
from semtemp.apps.serve.orders import read_order
from semtemp.apps.serve.replies import Reply
from semtemp.apps.serve.worker import Ticket, Worker

# A stream that has nothing to say sends a comment so often, lest a client or a proxy give up on it.
HEARTBEAT_SECONDS = 10.0
STREAM_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
]
ERROR_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}


class Desk:
    """Lives in the server's event loop. Each choice takes a place, and `report` is told of each error."""

    def __init__(self, offer: Offer, worker: Worker, places: int, report: Callable[[str], None]) -> None:
        self._offer, self._worker, self._places, self._report = offer, worker, places, report
        self._tickets: set[Ticket] = set()
        self.taken = 0

    async def compute(self, request: Request, work: Callable[[Fields], Any], most_bytes: int) -> Any:
        """What `work` makes of the body. It runs in a thread, since a long prompt takes time to encode."""
        body = await _read_body(request, most_bytes)
        self._check_room()
        self.taken += 1
        try:
            return await asyncio.to_thread(lambda: work(Fields(body, self._offer.ignored)))
        finally:
            self.taken -= 1

    async def complete(self, request: Request, send: Send, *, is_chat: bool) -> None:
        reading = partial(read_order, offer=self._offer, is_chat=is_chat)
        ticket = Ticket(await self.compute(request, reading, limits.BODY_BYTES))
        self._check_room()  # again, since one that was read meanwhile may have many choices
        self.taken += len(ticket.order.jobs)
        self._tickets.add(ticket)
        self._worker.submit(ticket)
        answering = asyncio.ensure_future(self._answer(ticket, request, send))
        hanging_up = asyncio.ensure_future(request.receive())  # after the body, that is all that can come
        try:
            await asyncio.wait([answering, hanging_up], return_when=asyncio.FIRST_COMPLETED)
            if answering.done():
                answering.result()
        finally:
            answering.cancel()
            hanging_up.cancel()
            self._worker.cancel(ticket)
            self._tickets.remove(ticket)
            self.taken -= len(ticket.order.jobs)

    def refusal(self, error: Exception) -> Response:
        failure = self._reported(error)
        return as_response(failure.body, failure.status, ERROR_HEADERS.get(failure.status))

    def close(self) -> None:
        for ticket in self._tickets:
            ticket.error = RequestError("the server is stopping", 503)
            ticket.news.set()

    def _check_room(self) -> None:
        if self.taken >= self._places:
            raise RequestError(
                f"the queue is full, with {self.taken:,} replies under way or waiting; try again soon",
                429,
                code="rate_limit_exceeded",
            )

    async def _answer(self, ticket: Ticket, request: Request, send: Send) -> None:
        reply = Reply(ticket.order, self._offer.engine.tokenizer)
        if ticket.order.is_streamed:
            with suppress(TimeoutError):  # a reader who takes nothing is dropped
                await self._stream(ticket, reply, send)
            return
        await ticket.news.wait()
        pieces, _ = ticket.take()
        if ticket.order.alternatives is None:
            response = as_response(reply.whole(pieces))
        else:  # which can be large
            response = await asyncio.to_thread(lambda: as_response(reply.whole(pieces)))
        await response(request.scope, request.receive, send)

    async def _stream(self, ticket: Ticket, reply: Reply, send: Send) -> None:
        """The status is held back until there is news, so that an early failure is an HTTP error."""
        has_begun = is_done = False
        while not is_done:
            with suppress(TimeoutError):
                async with asyncio.timeout(HEARTBEAT_SECONDS):
                    await ticket.news.wait()
            try:
                pieces, is_done = ticket.take()
                text = "".join(map(_event, reply.chunks(pieces, is_done))) if pieces or is_done else ":\n\n"
            except RequestError as error:
                if not has_begun:
                    raise
                text, is_done = _event(self._reported(error).body), True
            if not has_begun:
                await send({"type": "http.response.start", "status": 200, "headers": STREAM_HEADERS})
                has_begun = True
            if body := (text + "data: [DONE]\n\n" * is_done).encode():
                async with asyncio.timeout(limits.READER_SECONDS):
                    await send({"type": "http.response.body", "body": body, "more_body": not is_done})

    def _reported(self, error: Exception) -> RequestError:
        failure = as_request_error(error)
        if failure.param != "vllm_xargs":  # semtemp's own client learns about a server from such refusals
            self._report(f"HTTP {failure.status}: {failure}")
        return failure


class Completing(Response):
    """A response that does the work as it is sent, so that it sees the client hang up."""

    def __init__(self, desk: Desk, request: Request, *, is_chat: bool) -> None:
        super().__init__()
        self._desk, self._request, self._is_chat = desk, request, is_chat

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._desk.complete(self._request, send, is_chat=self._is_chat)


def as_response(value: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(_json(value), status, headers, "application/json")


def _json(value: object) -> str:
    # In ASCII, since some clients also end a stream's lines at Unicode's separators.
    return json.dumps(value, separators=(",", ":"), allow_nan=False)


def _event(value: object) -> str:
    return f"data: {_json(value)}\n\n"


async def _read_body(request: Request, most_bytes: int) -> bytes:
    too_large = RequestError(f"the body is over the limit of {most_bytes:,} bytes", 413)
    if int(request.headers.get("content-length", 0)) > most_bytes:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(limits.BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > most_bytes:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise RequestError(
            f"the whole body did not come within {limits.BODY_SECONDS:g} seconds", 408
        ) from None
    return bytes(body)

"""The routes, behind the checks of who may ask."""

import time
from functools import partial
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from semtemp.apps.serve import limits
from semtemp.apps.serve.access import Access
from semtemp.apps.serve.desk import Completing, Desk, as_response
from semtemp.apps.serve.errors import RequestError
from semtemp.apps.serve.offer import Offer
from semtemp.apps.serve.tokenizing import detokenize, tokenize
from semtemp.core.presets import OWNER

HEALTH = "/health"


def make_app(offer: Offer, desk: Desk, access: Access) -> ASGIApp:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    for prefix in "/v1", "":  # clients differ on whether the base URL ends in /v1
        app.include_router(_routes(offer, desk), prefix=prefix)

    @app.get(HEALTH)
    async def health() -> Response:
        return as_response({"status": "ok", "replies": desk.taken})

    @app.exception_handler(HTTPException)
    async def no_route(request: Request, error: HTTPException) -> Response:
        fix = "it has POST /v1/chat/completions, POST /v1/completions and GET /v1/models"
        asked = f"{request.method} {request.scope['path'][:100]}"
        raise RequestError(f"this server has no {asked}; {fix}", error.status_code)

    app.add_middleware(_checked, access=access, desk=desk)
    if access.origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=access.origins,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            allow_private_network=True,
        )
    return app


def _routes(offer: Offer, desk: Desk) -> APIRouter:
    router, started = APIRouter(), int(time.time())

    def card(name: str) -> dict[str, Any]:
        own = {"owned_by": OWNER, "root": offer.root, "max_model_len": offer.context_length}
        return {"id": name, "object": "model", "created": started, **own}

    @router.get("/models")
    async def models() -> Response:
        return as_response({"object": "list", "data": list(map(card, offer.styles))})

    @router.get("/models/{name:path}")
    async def model(name: str) -> Response:
        return as_response(card(offer.model_name(name)))

    @router.post("/chat/completions")
    async def chat(request: Request) -> Response:
        return Completing(desk, request, is_chat=True)

    @router.post("/completions")
    async def text(request: Request) -> Response:
        return Completing(desk, request, is_chat=False)

    @router.post("/tokenize")
    async def to_tokens(request: Request) -> Response:
        return as_response(await desk.compute(request, partial(tokenize, offer), limits.TOKENIZED_BYTES))

    @router.post("/detokenize")
    async def to_text(request: Request) -> Response:
        return as_response(await desk.compute(request, partial(detokenize, offer), limits.BODY_BYTES))

    return router


def _checked(app: ASGIApp, access: Access, desk: Desk) -> ASGIApp:
    async def checked(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            access.check_page(headers := Headers(scope=scope))
            if scope["path"] != HEALTH:
                access.check_key(headers)
            await app(scope, receive, send)
        except Exception as error:
            await desk.refusal(error)(scope, receive, send)

    return checked

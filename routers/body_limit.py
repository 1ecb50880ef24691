"""Refuses an oversized body before it is held in memory."""

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from services.corpus.extraction import MAX_DOCUMENT_BYTES

MAX_JSON_BYTES = 256 * 1024


class BodyLimit:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        limit = MAX_DOCUMENT_BYTES if scope["method"] == "PUT" else MAX_JSON_BYTES
        declared, seen = int(Headers(scope=scope).get("content-length", 0)), 0

        async def counted() -> Message:
            nonlocal seen
            if declared <= limit:
                message = await receive()
                seen += len(message.get("body", b""))
                if seen <= limit:
                    return message
            raise HTTPException(413, f"The body is too large: the limit is {limit:,} bytes.")

        await self._app(scope, counted, send)

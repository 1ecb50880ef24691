"""/documents. The server takes a file's bytes, and never fetches a URL."""

from typing import Literal, Self

from fastapi import APIRouter, Depends, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel

from routers.access import admin
from routers.state import gateway_of
from services.corpus.corpus import Status
from services.corpus.manifest import Listing, check_name, parse_metadata
from services.errors import InvalidInput

router = APIRouter(prefix="/documents", tags=["documents"])

_BYTES = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}


class DocumentView(BaseModel):
    name: str
    characters: int
    pages: int | None
    metadata: dict[str, str]
    warnings: tuple[str, ...]

    @classmethod
    def of(cls, name: str, listing: Listing, **more: str) -> Self:
        return cls(name=name, **listing.model_dump(include=set(cls.model_fields)), **more)


class DocumentList(BaseModel):
    documents: list[DocumentView]


class Stored(DocumentView):
    status: Status


class Deleted(BaseModel):
    name: str
    status: Literal["deleted"]


@router.get("")
def list_documents(request: Request) -> DocumentList:
    manifest = gateway_of(request).pipeline.corpus.manifest
    return DocumentList(
        documents=[DocumentView.of(name, manifest.documents[name]) for name in manifest.names]
    )


@router.put(
    "/{name:path}",
    dependencies=[Depends(admin)],
    openapi_extra={"requestBody": {"required": True, "content": _BYTES}},
)
async def put_document(name: str, request: Request) -> Stored:
    """Add or replace a document; it is searchable when this returns.

    The name's suffix gives the type. Query parameters become its metadata.
    """
    check_name(name)
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        raise InvalidInput("Send the file itself as the body, not a form: `curl -T FILE URL`.")
    metadata = parse_metadata(request.query_params.multi_items())
    data = await request.body()

    def put() -> Stored:
        with gateway_of(request).pipeline.corpus.editing() as draft:
            status = draft.put(name, data, metadata)
        return Stored.of(name, draft.documents[name], status=status)

    return await run_in_threadpool(put)


@router.delete("/{name:path}", dependencies=[Depends(admin)])
def delete_document(name: str, request: Request) -> Deleted:
    """Remove a document; none of its text is left when this returns."""
    with gateway_of(request).pipeline.corpus.editing() as draft:
        draft.delete(name)
    return Deleted(name=name, status="deleted")

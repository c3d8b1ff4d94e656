"""What the routes share: JSON in and out, pages, and errors."""

import logging
from typing import Any, TypeVar

import msgspec
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from starlette.requests import ClientDisconnect

from fairgauge.base.errors import InputError, NotFoundError, StoreError
from fairgauge.base.times import parse_time
from fairgauge.read.formats.decoding import TooLargeError
from fairgauge.report.pages import render
from fairgauge.service.http.uploads import BusyError, TooSlowError

log = logging.getLogger(__name__)


class ForbiddenError(Exception):
    """The caller's token does not cover what it asks for."""


ERRORS = (
    InputError,
    BusyError,
    RequestValidationError,
    StoreError,
    ClientDisconnect,
    ForbiddenError,
)
JSON_BODY = {"requestBody": {"required": True, "content": {"application/json": {"schema": {}}}}}
_PAGE_HEADERS = {
    "cache-control": "no-store",
    "x-content-type-options": "nosniff",
}
_T = TypeVar("_T")


def is_page(path: str) -> bool:
    return path == "/" or path.startswith("/alerts/")


def as_json(content: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(content), status, headers, "application/json")


def as_page(html: str, status: int = 200, has_forms: bool = False) -> Response:
    """An HTML answer. One with forms must not be framed, since another site could cover it."""
    framing = {"content-security-policy": "frame-ancestors 'none'"} if has_forms else {}
    return HTMLResponse(html, status, _PAGE_HEADERS | framing)


def as_refusal(
    path: str, message: str, status: int, headers: dict[str, str] | None = None
) -> Response:
    """A page for someone in a browser, and JSON for a program."""
    if is_page(path):
        root = "../" * (path.count("/") - 1) or "./"
        return as_page(render("error.html", message=message, root=root), status)
    return as_json({"error": message}, status, headers)


async def answer_error(request: Request, error: Exception) -> Response:
    status, message, headers = 400, str(error), {}
    match error:
        case TooSlowError():
            status, headers = 408, {"connection": "close"}
        case BusyError():
            status, headers = 429, {"retry-after": "1"}
            message = "too much is waiting to be stored; nothing was, so send it again"
        case StoreError():
            log.error("the store is not available", extra={"error": message})
            status, headers = 503, {"retry-after": "5"}
            message = "the store is not available; nothing was stored, so send it again"
        case RequestValidationError():
            message = "; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())
        case ForbiddenError():
            status = 403
        case NotFoundError():
            status = 404
        case TooLargeError():
            status = 413
    return as_refusal(request.scope["path"], message, status, headers)


def read_time(name: str, text: str | None) -> float | None:
    try:
        return parse_time(text) if text else None
    except InputError as error:
        raise InputError(f"{name}: {error} (in a URL, write + as %2B)") from None


def decode_body(body: bytes, kind: type[_T]) -> _T:
    try:
        return msgspec.json.decode(body or b"{}", type=kind)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise InputError(f"the body cannot be read: {str(error)[:200]}") from None

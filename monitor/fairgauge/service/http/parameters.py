"""Refuses the query parameters that a route would otherwise pass over in silence."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from fastapi import Request

from fairgauge.base.errors import InputError, quote, suggest

_API = "/v1/"
_COUNT_REFUSALS_AS_LOST = ("/v1/events", "/v1/counts")
"""These call `check_parameters` themselves, once they have the body that is lost."""


def check_parameters(request: Request) -> None:
    """Refuse a parameter that the OpenAPI description lacks, or has once and that comes twice.

    Pages, probes and `/metrics` pass over unknown ones, which proxies and mailers add to links.
    """
    if not request.scope["query_string"]:
        return
    path, may_repeat = request.scope["route"].path, _described(request)
    for name, times in Counter(name for name, _ in request.query_params.multi_items()).items():
        if name not in may_repeat and path.startswith(_API):
            fix = suggest(name, may_repeat) if may_repeat else "this route takes none"
            raise InputError(f"there is no query parameter {quote(name)}; {fix}")
        if times > 1 and not may_repeat.get(name, True):
            raise InputError(f"{name}: takes one value, but was given {times} times")


async def check_before_route(request: Request) -> None:
    """The dependency of every route, so that a new one cannot be without the check."""
    if request.scope["route"].path not in _COUNT_REFUSALS_AS_LOST:
        check_parameters(request)


def _described(request: Request) -> dict[str, bool]:
    """The query parameters of a request's route, each with whether it may repeat."""
    operations = request.app.openapi()["paths"].get(request.scope["route"].path, {})
    parameters = operations.get(request.method.lower(), {}).get("parameters", ())
    return {p["name"]: _is_list(p["schema"]) for p in parameters if p["in"] == "query"}


def _is_list(schema: Mapping[str, Any]) -> bool:
    return schema.get("type") == "array" or any(map(_is_list, schema.get("anyOf", ())))

"""Walks an edge, a page at a time."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from hashlib import sha256
from typing import Any, TypeAlias

from . import _json
from .errors import CallError
from .types import FoundRecord

_Call: TypeAlias = Callable[[str, Mapping[str, object]], Awaitable[Any]]

_MAX_PAGES = 10_000


async def walk(call: _Call, params: Mapping[str, object]) -> AsyncGenerator[FoundRecord, None]:
    """Asks for a page only once the last has been read."""
    method, page = await _first_page(call, params)
    # A cursor may be of any size, so only its digest is kept.
    digests: set[bytes] = set()
    while True:
        for item in page["items"]:
            yield _record_of(item)
        cursor = page.get("nextCursor")
        if cursor is None:
            return
        number, digest = len(digests) + 1, sha256(_json.encode(cursor)).digest()
        if digest in digests:
            advice = "the module must leave `nextCursor` out of its last page"
            raise _endless(method, f"page {number} repeated a cursor; {advice}")
        if number == _MAX_PAGES:
            advice = "narrow it, or have the module give larger pages"
            raise _endless(method, f"the walk goes past {_MAX_PAGES} pages; {advice}")
        digests.add(digest)
        page = await call(method, {**params, "cursor": cursor})


async def _first_page(call: _Call, params: Mapping[str, object]) -> tuple[str, Any]:
    """Paging is optional for a module. Every adapter has `getRelated`, which gives all at once."""
    for method in ("iterateRelatedPage", "iterateRelated"):
        try:
            return method, await call(method, params)
        except CallError as error:
            if error.code != "method_not_implemented":
                raise
    return "getRelated", {"items": await call("getRelated", params)}


def _record_of(item: Any) -> FoundRecord:
    position = item["position"]
    data = position["identity"].get("data")
    record: FoundRecord = item | {
        "externalId": position["identity"].get("recordId"),
        "recordType": position["recordType"],
        "fields": {} if data is None else data,
    }
    return record


def _endless(method: str, problem: str) -> CallError:
    return CallError("invalid_result", f"{method}: {problem}")

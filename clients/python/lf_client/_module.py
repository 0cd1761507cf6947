"""The requests that are about one module: calls, records, files and state."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ._files import AsyncFileStream, download
from ._kv import AsyncKv
from ._pages import walk
from ._request import Answer, Request, duration, from_keywords, present, seconds, segment
from ._transport import Transport
from .errors import CallError, LostError
from .types import (
    Catalog,
    Duration,
    FileRef,
    FoundRecord,
    ParentLink,
    PluginOutput,
    Position,
    WalkHints,
    Written,
)

if TYPE_CHECKING:
    from typing_extensions import Unpack

# The statuses with which a write reports a failed call.
_WRITE_FAILURES = (400, 409, 502, 503)


class AsyncModule:
    """One module of a host, and how to call it. A failed call raises `CallError`."""

    def __init__(
        self,
        transport: Transport,
        name: str,
        using: str | None,
        run: str | None,
        timeout: Duration | None,
    ) -> None:
        self.name = name
        self._transport = transport
        self._route = f"/v1/modules/{segment(name)}"
        self._query = {"using": using, "run": run, "timeout": duration(timeout)}
        self._within = seconds(timeout)
        self.kv = AsyncKv(transport, f"{self._route}/kv")

    async def call(self, method: str, params: Mapping[str, object] | None = None) -> Any:
        """Calls any method. The host adds the params that strict modules require."""
        envelope = {"method": method, "params": {} if params is None else params}
        headers = {"prefer": "fill"}
        request = Request("POST", self._route, envelope, self._query, headers, within=self._within)
        answer = await self._transport.exchange(request)
        match answer.success():
            case {"ok": True} as body:
                return body.get("result")
            case {"error": {"code": code, "message": _} as failure}:
                raise _call_error(code, failure, answer)
        raise LostError("lf gave no answer: what came is not an envelope")

    async def plugin(self, name: str, config: Mapping[str, object] | None = None) -> PluginOutput:
        """Invokes the plugin with this name, or with this name in camel case."""
        params = present({"name": name, "config": config})
        output: PluginOutput = await self.call("invokePlugin", params)
        return output

    async def catalog(self) -> Catalog:
        """The module's types with their fields and edges, and its plugins, actions and events."""
        request = Request("GET", f"{self._route}/catalog", query=self._query)
        catalog: Catalog = await self._transport.send(request)
        return catalog

    async def write(
        self,
        record_type: str,
        fields: Mapping[str, object],
        *,
        match: Sequence[str] | None = None,
        parent_links: Sequence[ParentLink] | None = None,
        resources: Sequence[Mapping[str, object]] | None = None,
        listen: str | None = None,
    ) -> Written:
        """Updates the record that agrees on the fields in `match`, or else creates one.

        Without `match`, the module decides. The write's echo does not fire the listen `listen`.
        """
        options = {"match": match, "parentLinks": parent_links, "resources": resources}
        body = present({"recordType": record_type, "fields": fields, "listen": listen, **options})
        request = Request("POST", f"{self._route}/write", body, self._query)
        answer = await self._transport.exchange(request)
        failure = answer.body or {}
        if answer.status in _WRITE_FAILURES and failure.keys() >= {"error", "message"}:
            raise _call_error(failure["error"], failure, answer)
        written: Written = answer.success()
        return written

    async def read(self, record_type: str, external_id: str) -> dict[str, Any] | None:
        """A record's fields, or `None` if there is no such record."""
        params = {"recordType": record_type, "externalId": external_id}
        fields: dict[str, Any] | None = await self.call("readRecord", params)
        return fields

    async def list(
        self, record_type: str, **hints: "Unpack[WalkHints]"
    ) -> AsyncGenerator[FoundRecord, None]:
        """Every record of a readable type. One page is in memory at a time."""
        edge = _collection_of(await self.catalog(), record_type)
        async for record in walk(self.call, {**from_keywords(hints), "fieldId": edge}):
            yield record

    def related(
        self, position: Position, edge: str, **hints: "Unpack[WalkHints]"
    ) -> AsyncGenerator[FoundRecord, None]:
        """Every record along an edge, which is named by its `fieldId`."""
        return walk(self.call, {**from_keywords(hints), "position": position, "fieldId": edge})

    async def open(self, ref: FileRef) -> AsyncFileStream:
        """Opens a ref that this module gave, as this connection."""
        body = {"ref": ref, "module": self.name, "using": self._query["using"]}
        return await download(self._transport, present(body))


def _call_error(code: str, failure: Mapping[str, Any], answer: Answer) -> CallError:
    return CallError(
        code,
        failure["message"],
        retryable=bool(failure.get("retryable")),
        dispatched=failure.get("dispatched"),
        retry_after=(answer.body or {}).get("retryAfter"),
        data=failure.get("data"),
        call_id=answer.call_id,
    )


def _collection_of(catalog: Catalog, name: str) -> str:
    readable = [type for type in catalog["types"] if type["readable"]]
    by_name = {type["displayName"]: type for type in readable}
    if found := ({type["typeId"]: type for type in readable} | by_name).get(name):
        return found.get("collectionName", found["displayName"])
    names = ", ".join(by_name) or "none"
    message = f"{catalog['module']} cannot list `{name}`; the types that it lists are: {names}"
    raise CallError("bad_request", message, dispatched=False)

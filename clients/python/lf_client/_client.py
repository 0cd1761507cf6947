"""The client: finding a host, and the requests that are about no single module or listen."""

import os
from collections.abc import Mapping
from typing import ClassVar, TypeVar

from ._address import Address, StrPath
from ._awaits import AsyncAwaits
from ._files import AsyncFiles
from ._listens import AsyncListen, AsyncListens
from ._module import AsyncModule
from ._project import Project
from ._request import Request, duration, present, segment
from ._runtime import Asyncio, Runtime
from ._transport import Transport
from .errors import CallError, RefusedError, SetupError
from .types import ActionOutcome, Connection, DeletedConnection, Duration, Spend

C = TypeVar("C", bound="BaseClient")


class BaseClient:
    """How both clients find their host."""

    _RUNTIME: ClassVar[Runtime]

    def __init__(self, url: str, token: str, *, ca: StrPath | None = None) -> None:
        """A client of the host at `url`: `https://…`, `unix:PATH`, or `http://…` on loopback.

        `ca` is the path of a PEM file with roots to trust beside the system's.
        """
        address = Address.parse(url, ca)
        self._attach(Transport(self._RUNTIME, lambda: address, token))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self._transport.address.name}>"

    def _attach(self, transport: Transport) -> None:
        self._transport = transport

    @classmethod
    def _discover(cls: type[C]) -> C:
        url, token = os.environ.get("LF_URL"), os.environ.get("LF_API_TOKEN", "")
        if not url:
            return cls._for_project(os.environ.get("LF_CONFIG"))
        if not token.strip():
            raise SetupError("LF_URL is set, so LF_API_TOKEN must be set too")
        return cls(url, token)

    @classmethod
    def _for_project(cls: type[C], path: StrPath | None) -> C:
        project = Project(path)
        # With no host, there may be no token either, and the first is what the caller should hear.
        project.address()
        return cls._on(Transport(cls._RUNTIME, project.address, project.token()))

    @classmethod
    def _on(cls: type[C], transport: Transport) -> C:
        client = cls.__new__(cls)
        client._attach(transport)
        return client


class AsyncRuns:
    """Groups of calls, whose costs the host adds up."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def spend(self, id: str) -> Spend | None:
        """What the calls of a run have cost, or `None` if none reported a cost."""
        try:
            spend: Spend = await self._transport.send(Request("GET", f"/v1/runs/{segment(id)}"))
        except RefusedError as error:
            if error.status == 404:
                return None
            raise
        return spend

    async def end(
        self, id: str, *, result: object = None, failure: BaseException | None = None
    ) -> None:
        """Reports how a run ended. A host that is recording then records the run."""
        ending: dict[str, object] = {"result": result}
        if isinstance(failure, CallError):
            ending = {"failure": {"code": failure.code, "message": failure.message}}
        elif failure is not None:
            ending = {"failure": {"class": type(failure).__name__, "message": str(failure)}}
        await self._transport.send(Request("POST", f"/v1/runs/{segment(id)}/end", ending))


class AsyncConnections:
    """The accounts at modules' providers, which calls name with `using`."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def add(
        self,
        name: str,
        *,
        module: str,
        fields: Mapping[str, str],
        credential: str | None = None,
        default: bool | None = None,
    ) -> Connection:
        """Adds or replaces a connection."""
        body = {"module": module, "fields": fields, "credential": credential, "default": default}
        request = Request("PUT", f"/v1/credentials/{segment(name)}", present(body))
        connection: Connection = await self._transport.send(request)
        return connection

    async def delete(self, name: str) -> DeletedConnection:
        request = Request("DELETE", f"/v1/credentials/{segment(name)}")
        deleted: DeletedConnection = await self._transport.send(request)
        return deleted

    async def list(self) -> list[Connection]:
        return list((await self._transport.send(Request("GET", "/v1/credentials")))["connections"])


class AsyncClient(BaseClient):
    """A pool of connections to one host, for asyncio."""

    _RUNTIME = Asyncio()

    @classmethod
    async def discover(cls) -> "AsyncClient":
        """Finds the host at `LF_URL`, with `LF_API_TOKEN`.

        Otherwise it finds that of the project which `LF_CONFIG` names, or of the one in or above
        the working folder.
        """
        return cls._discover()

    @classmethod
    async def for_project(cls, path: StrPath) -> "AsyncClient":
        """Finds the host of the project at `path`, which is an `lf.yaml` or its folder."""
        return cls._for_project(path)

    def _attach(self, transport: Transport) -> None:
        super()._attach(transport)
        self.files = AsyncFiles(transport)
        self.awaits = AsyncAwaits(transport)
        self.listens = AsyncListens(transport)
        self.runs = AsyncRuns(transport)
        self.connections = AsyncConnections(transport)

    def module(
        self,
        name: str,
        *,
        using: str | None = None,
        run: str | None = None,
        timeout: Duration | None = None,
    ) -> AsyncModule:
        """The module of this name. If there is none, the first call fails.

        Its calls act as the connection `using`, and are part of `run`. Each is allowed `timeout`,
        if that is less than the module's `callTimeout`.
        """
        return AsyncModule(self._transport, name, using, run, timeout)

    def listen(self, name: str) -> AsyncListen:
        """The listen or group of this name. If there is none, the first request fails."""
        return AsyncListen(self._transport, name)

    async def action(
        self,
        name: str,
        input: Mapping[str, object] | None = None,
        *,
        using: str | None = None,
        idempotency_key: str | None = None,
        dry_run: bool = False,
        timeout: Duration | None = None,
        run: str | None = None,
        step: str | None = None,
    ) -> ActionOutcome:
        """Runs the action named `connector.action`. A failed action is an outcome, not an error.

        A keyed action takes effect once for each `idempotency_key`. `timeout` is for each attempt.
        """
        body = {
            "input": input,
            "using": using,
            "idempotencyKey": idempotency_key,
            "dryRun": dry_run,
            "timeout": duration(timeout),
            "run": run,
            "step": step,
        }
        request = Request("POST", f"/v1/actions/{segment(name)}", present(body))
        outcome: ActionOutcome = await self._transport.send(request)
        return outcome

    async def aclose(self) -> None:
        """Closes the idle connections. A later request makes a new one."""
        self._transport.close()

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

"""Turns a request envelope into an answer envelope, independently of HTTP."""

from collections.abc import Callable, Mapping
from typing import Any

from .ctx import Ctx
from .errors import BadRequest, Error, InternalError
from .extras import Extras
from .host import Host
from .masked import masked_params
from .shapes import OBJECT, TEXT, check, params_by_method, record
from .text import decode, encode, excerpt, log_line

Handler = Callable[[Any, Ctx], object]

_ENVELOPE = record({"method": TEXT}, {"cacheScopeId": TEXT})
_CONTEXT = record(
    {},
    {
        "settings": OBJECT,
        "credential": record({"name": TEXT, "fields": {"is": "map", "of": TEXT}}),
        "hostLimits": record({"url": TEXT, "ticket": TEXT}),
        "inbound": record({"url": TEXT}),
        "hostRelease": TEXT,
    },
)


class Service:
    def __init__(
        self, host: Host, install: str, manifest: Mapping[str, Any], handlers: dict[str, Handler]
    ) -> None:
        self.host = host
        self.manifest = manifest
        self._install = install
        self._handlers = handlers
        self._params = params_by_method()
        self._is_core = manifest["kind"] == "core"

    def answer(self, body: bytes, team: str | None) -> bytes:
        """Raises `BadRequest` if `body` is no request envelope. Any other failure is an answer."""
        request = _parse(body)
        method, extras = request["method"], Extras(self.manifest.get("credentials", []))
        try:
            try:
                handler, params = self._route(request)
                result = handler(params, Ctx(self.host, request, self._install, team, extras))
                return _envelope(extras, ok=True, result=result)
            except Error as error:
                if error.retry_after is not None:
                    extras.retry_after(error.retry_after)
                return _envelope(extras, ok=False, error=self._error_object(error, method))
        # This also catches `sys.exit()` in a handler, and a result or `data` that is not JSON.
        except BaseException as crash:
            import traceback

            log_line(f"{method}: {traceback.format_exc().rstrip()}")
            failure = InternalError("".join(traceback.format_exception_only(crash)).strip())
            return _envelope(extras, ok=False, error=self._error_object(failure, method))

    def _route(self, request: dict[str, Any]) -> tuple[Handler, Any]:
        version, method = request.get("protocolVersion", "2"), request["method"]
        if version != "2":
            given = version if isinstance(version, str) else f"{version} (not a string)"
            message = f"adapter protocol version {excerpt(given)} is not supported"
            raise Error("protocol_version", f'{message}; versions read: "2"')
        if method not in self._handlers:
            message = f'no method "{excerpt(method)}"; `manifest` lists them'
            raise Error("method_not_implemented", message)
        params = request.get("params", {})
        if method in self._params:
            check(self._params[method], params)
        check(_CONTEXT, request)
        if method == "ensureEventSubscription":
            # A subscription by edge names no events, and a handler may still read the lists.
            for subscription in (params, params.get("current")):
                if subscription is not None:
                    subscription["events"] = subscription.get("events") or []
        return self._handlers[method], masked_params(method, params)

    def _error_object(self, error: Error, method: str) -> dict[str, object]:
        code = "module_error" if self._is_core and isinstance(error, InternalError) else error.code
        message = f"{method}: {error.message}" if isinstance(error, BadRequest) else error.message
        fields = {"code": code, "message": str(message), "retryable": bool(error.retryable)}
        return fields if error.data is None else fields | {"data": error.data}


def _parse(body: bytes) -> dict[str, Any]:
    try:
        request = decode(body)
    except (ValueError, RecursionError) as cause:
        raise BadRequest("body", f"not valid JSON: {cause}") from None
    if not isinstance(request, dict):
        raise BadRequest("body", "expected a JSON object")
    request = {key: value for key, value in request.items() if value is not None}
    check(_ENVELOPE, request)
    return request


def _envelope(extras: Extras, **answer: object) -> bytes:
    return encode(answer | extras.keys)

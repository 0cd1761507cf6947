"""The `Module` class, whose decorators register handlers."""

import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from .ctx import Ctx
from .errors import BadRequest, StartError
from .handler import AnyHandler, to_blocking
from .host import Host
from .manifest import Declarations, Json, build_manifest, camel_case
from .service import Handler, Service
from .text import excerpt

if TYPE_CHECKING:
    from typing_extensions import Unpack

H = TypeVar("H", bound=AnyHandler)


class Module:
    """A module's declarations and handlers.

    `name` is an adapter's `adapterType`, and must be its install's name. `slot` makes a core
    module. A module with plugins and no methods is a plugin package, and needs a `package` tag.

    A handler takes `(params, ctx)` and returns JSON. A `def` handler gets a `Ctx` and a thread.
    All `async def` handlers share one event loop, and get an `AsyncCtx`. Calls run concurrently,
    and finish even if their caller hangs up.
    """

    def __init__(
        self, name: str, *, package: str | None = None, **declarations: "Unpack[Declarations]"
    ) -> None:
        self._name = name
        self._package = package
        self._declarations = declarations
        self._methods: list[tuple[str, Handler]] = []
        self._plugins: list[tuple[Json, Handler]] = []
        self._actions: dict[str, Handler] = {}

    def method(self, name: str) -> Callable[[H], H]:
        """Decorates the handler of a method: one of the protocol's, or your own."""
        _require_name("method", name)

        def register(handler: H) -> H:
            self._methods.append((name, to_blocking(handler)))
            return handler

        return register

    def action(self, name: str) -> Callable[[H], H]:
        """Decorates the handler of an action of the connector manifest, which takes `(input, ctx)`.

        To fail, raise an `Error` with the connector's error code, and any details in `data`.
        """
        _require_name("action", name)

        def register(handler: H) -> H:
            if name in self._actions:
                raise StartError(f'the action "{name}" already has a handler; remove one')
            self._actions[name] = to_blocking(handler)
            return handler

        return register

    def plugin(
        self,
        name: str,
        *,
        required: Mapping[str, str] = {},
        optional: Mapping[str, str] = {},
        returns: str | None = None,
        **spec: object,
    ) -> Callable[[H], H]:
        """Decorates a plugin, which takes `(args, ctx)` and is described by its docstring.

        `required` and `optional` map arguments to types, such as `text`, `number` and `file`.
        `returns` is the type of its one value. Other keywords go into its spec, as `priced` does.
        """
        _require_name("plugin", name)
        types = {**required, **optional}

        def register(handler: H) -> H:
            derived = {
                "args": [*types],
                "argTypes": types or None,
                "requiredArgs": [*required] or None,
                "priced": False,
                "output": returns and {"kind": "value", "type": returns},
                "description": handler.__doc__ and " ".join(handler.__doc__.split()),
            } | {camel_case(key): value for key, value in spec.items()}
            present = {key: value for key, value in derived.items() if value is not None}
            self._plugins.append(({"name": name, "spec": present}, to_blocking(handler)))
            return handler

        return register

    def run(self) -> NoReturn:
        """Serves the module until it is told to stop, then ends the process.

        Call it on the main thread. If it cannot start, it says why on stderr and exits with 1.
        """
        # Imported late, so that `__main__` can first stop a local `email.py` from hiding Python's.
        from .serve import serve

        try:
            serve(self._service(Host()))
        except StartError as error:
            sys.exit(f"error: {error}")

    def _service(self, host: Host) -> Service:
        manifest: Json
        methods: list[tuple[str, Handler]] = [("manifest", lambda *_: manifest), *self._methods]
        if self._plugins:
            methods.append(("invokePlugin", self._invoke_plugin))
        if self._actions:
            methods.append(("invokeAction", self._invoke_action))
        names = [name for name, _ in methods]
        for name in names:
            if names.count(name) > 1:
                raise StartError(f'the method "{name}" already has a handler; remove one')
        plugins = [plugin for plugin, _ in self._plugins]
        manifest = build_manifest(self._name, self._declarations, names, self._package, plugins)
        return Service(host, self._name, manifest, dict(methods))

    def _invoke_action(self, params: Json, ctx: Ctx) -> Any:
        name, known = params["action"], ", ".join(self._actions)
        if name not in self._actions:
            raise BadRequest("action", f'no action "{excerpt(name)}"; this module has {known}')
        ctx.connection, ctx.action = params.get("connection") or {}, params.get("context") or {}
        return self._actions[name](params.get("input") or {}, ctx)

    def _invoke_plugin(self, params: Json, ctx: Ctx) -> Any:
        name, args = params["name"], params.get("config") or {}
        for plugin, handler in self._plugins:
            if name in (plugin["name"], camel_case(plugin["name"])):
                for arg in plugin["spec"].get("requiredArgs", []):
                    if args.get(arg) is None:
                        raise BadRequest(f"config.{arg}", "missing")
                ctx.extracted_context = params.get("extractedContext") or {}
                return handler(args, ctx)
        known = ", ".join(plugin["name"] for plugin, _ in self._plugins)
        raise BadRequest("name", f'no plugin "{excerpt(name)}"; this package has {known}')


def _require_name(decorator: str, name: object) -> None:
    """Without this check, a decorator used without arguments would silently register nothing."""
    if not isinstance(name, str):
        raise TypeError(f'each {decorator} needs its name, as in `@module.{decorator}("name")`')

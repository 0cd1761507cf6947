"""Gives sync and async handlers one form, so that the rest of the kit need not tell them apart."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from .async_ctx import AsyncCtx
from .ctx import Ctx
from .event_loop import run_on_loop
from .operations import Operations
from .service import Handler

AnyHandler = Handler | Callable[[Any, AsyncCtx], Awaitable[object]]


def to_blocking(handler: Callable[[Any, Any], object]) -> Handler:
    """Returns a function that calls `handler` with its kind of `ctx`, and waits for its result."""
    is_async = _is_async(handler)

    def call(params: Any, ctx: Ctx) -> object:
        operations = Operations(ctx._method)
        result = handler(params, AsyncCtx(ctx, operations) if is_async else ctx)
        if isinstance(result, Awaitable):
            return run_on_loop(operations.watch(result))
        operations.check()
        return result

    return call


def _is_async(handler: Any) -> bool:
    """Looks through `functools.partial`, through `functools.wraps` and into a callable object."""
    # Imported late, so that `__main__` can first stop a local `token.py` from hiding Python's.
    from inspect import iscoroutinefunction

    if iscoroutinefunction(handler) or iscoroutinefunction(type(handler).__call__):
        return True
    inner = handler.func if isinstance(handler, partial) else getattr(handler, "__wrapped__", None)
    return inner is not None and _is_async(inner)

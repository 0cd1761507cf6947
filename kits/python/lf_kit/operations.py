"""What the members of an `AsyncCtx` return: coroutines that notice when they are never awaited.

Python only warns of such a coroutine, and the call would succeed without its write.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine, Generator
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, NoReturn, ParamSpec, TypeVar

from .errors import InternalError
from .event_loop import in_thread
from .text import log_line

if TYPE_CHECKING:
    from asyncio import Semaphore

T = TypeVar("T")
P = ParamSpec("P")

# Bounds the threads and connections that a large `gather` takes.
_MAX_AT_ONCE = 32


class Operations:
    """Runs the operations of one call, and keeps the first that its handler did not await."""

    def __init__(self, method: str) -> None:
        self._method = method
        self._limits: dict[str, Semaphore] = {}
        self._has_answered = False
        self._forgotten: str | None = None

    async def run(
        self, kind: str, work: Callable[[], T], undo: Callable[[T], object] | None = None
    ) -> T:
        """Each `kind` has its own bound, so waiting work cannot hold up the work that frees it."""
        import asyncio

        if kind not in self._limits:
            self._limits[kind] = asyncio.Semaphore(_MAX_AT_ONCE)
        async with self._limits[kind]:
            return await in_thread(work, undo)

    async def watch(self, handling: Awaitable[T]) -> T:
        """Awaits the handler, and fails in place of its result if it forgot an `await`."""
        try:
            result = await handling
            self.check()
            return result
        finally:
            self._has_answered, self._forgotten = True, None

    def report_forgotten(self, problem: str) -> None:
        log_line(f"{self._method}: {problem}")
        if not self._has_answered:
            self._forgotten = self._forgotten or problem

    def check(self) -> None:
        if self._forgotten:
            raise InternalError(self._forgotten, retryable=False)


class UnawaitedOperation(Coroutine[Any, Any, T]):
    """A coroutine that has yet to be awaited. Its name appears in Python's own errors."""

    def __init__(self, operations: Operations, name: str, work: Coroutine[Any, Any, T]) -> None:
        # Above this frame are the member of `ctx`, and then the module's code.
        caller = sys._getframe(2)
        self._place = f"`{name}` at {caller.f_code.co_filename}:{caller.f_lineno}"
        self._operations = operations
        self._work = work
        self._is_used = False

    def _use(self) -> Coroutine[Any, Any, T]:
        self._is_used = True
        return self._work

    def __await__(self) -> Generator[Any, None, T]:
        return self._start().__await__()

    def send(self, value: Any) -> Any:
        return self._start().send(value)

    def throw(self, *error: Any) -> Any:
        return self._use().throw(*error)

    def close(self) -> None:
        self._use().close()

    def _start(self) -> Coroutine[Any, Any, T]:
        """Nothing starts after a forgotten operation, such as the event of an unmade write."""
        if not self._is_used:
            try:
                self._operations.check()
            except InternalError:
                self.close()
                raise
        return self._use()

    def _abandon(self, advice: str = "put `await` before it") -> str:
        self.close()
        problem = f"{self._place} was not awaited, so it did nothing; {advice}"
        self._operations.report_forgotten(problem)
        return problem

    def __bool__(self) -> NoReturn:
        """Otherwise `if ctx.kv.compare_and_set(…)` would go on as if it had written."""
        raise InternalError(self._abandon(), retryable=False)

    def __del__(self) -> None:
        if not self._is_used:
            self._abandon()


class Member:
    """`ctx`, or an object that it leads to."""

    _operations: Operations


M = TypeVar("M", bound=Member)


def operation(
    method: Callable[Concatenate[M, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[M, P], Coroutine[Any, Any, T]]:
    """Decorates an `async def` member that must not be forgotten."""

    @wraps(method)
    def create(member: M, /, *args: P.args, **keywords: P.kwargs) -> Coroutine[Any, Any, T]:
        work = method(member, *args, **keywords)
        return UnawaitedOperation(member._operations, method.__qualname__, work)

    return create


class Held(Member, ABC):
    """Something that is given back, such as a permit."""

    @abstractmethod
    async def __aexit__(self, raised: object, *_: object) -> None: ...

    async def _give_back(self, work: Callable[[], None]) -> None:
        """A cancellation does not stop it, because others may be waiting for what it frees."""
        import asyncio

        await asyncio.shield(self._operations.run("give back", work))


H = TypeVar("H", bound=Held)


class Opening(UnawaitedOperation[H]):
    """Await it, or use it in `async with`, which gives back what it opened."""

    async def __aenter__(self) -> H:
        self._held = await self
        return self._held

    async def __aexit__(self, raised: object, *_: object) -> None:
        await self._held.__aexit__(raised)

    if not TYPE_CHECKING:
        # A type checker must go on refusing a plain `with`.

        def __enter__(self, *_: object) -> NoReturn:
            raise InternalError(self._abandon("use `async with`"), retryable=False)

        __exit__ = __enter__

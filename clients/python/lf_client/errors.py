"""The ways in which a request fails."""

import copyreg
from typing import Any

# A module may pass on its provider's silence with these codes, so they count whoever gave them.
_SILENCE_CODES = ("timeout", "transport", "module_unavailable")


class LfError(Exception):
    """A failed request. With neither flag, the request was carried out and failed."""

    not_sent = False
    """The request certainly changed nothing, so it is safe to make again."""
    outcome_unknown = False
    """The request may have taken effect. Making it again may do its work twice."""

    def __reduce__(self) -> tuple[Any, ...]:
        # By default, unpickling passes the message to `__init__`, which takes other arguments.
        return vars(copyreg)["__newobj__"], (type(self), *self.args), vars(self)


class SetupError(LfError):
    """The URL, token, key or project that the client was given is not valid."""

    not_sent = True


class UnreachableError(LfError):
    """No connection to the host could be made."""

    not_sent = True


class NoHostError(UnreachableError):
    """No host runs the project."""


class LostError(LfError):
    """The request was written, and no answer came from the host."""

    outcome_unknown = True


class CutError(LfError):
    """A download stopped before its end. The bytes read so far are incomplete."""


class SignatureError(LfError):
    """A post is unsigned, wrongly signed or too old."""


class RefusedError(LfError):
    """The host refused the request: a wrong token, an unknown module or listen, a bad body."""

    def __init__(self, status: int, code: str, message: str | None = None) -> None:
        super().__init__(message or code)
        self.status = status
        self.code = code
        """Such as `not_found` or `unauthorized`."""
        self.message = message or code
        self.not_sent = status < 500 or code == "overloaded"
        self.outcome_unknown = code == "store_failed"


class CallError(LfError):
    """A call or a write failed, in the module or on the way to it."""

    def __init__(
        self,
        code: str,
        message: str,
        *,
        retryable: bool = False,
        dispatched: bool | None = None,
        retry_after: float | None = None,
        data: Any = None,
        call_id: str | None = None,
    ) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code
        """The module's own code, or one of the host's, such as `timeout`."""
        self.message = message
        self.retryable = retryable
        """Whether the call may succeed another time."""
        self.dispatched = dispatched
        """Whether the module may have seen the call. A module's own error has `None`."""
        self.retry_after = retry_after
        """The seconds to wait before another call."""
        self.data = data
        self.call_id = call_id
        """The id for `lf calls show`, if a call was made."""
        self.not_sent = dispatched is False
        self.outcome_unknown = code in _SILENCE_CODES if dispatched is None else dispatched

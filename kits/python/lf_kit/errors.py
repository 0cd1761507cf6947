"""The exceptions that fail a call, a request or the module's start."""


class Error(Exception):
    """Fails the call with a code of your own, or one of the protocol's.

    Any other exception fails it as a retryable `adapter_error` (`module_error` in a core module).
    """

    def __init__(
        self, code: str, message: str, *, retryable: bool = False, data: object = None
    ) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.retryable = retryable
        self.data = data
        self.retry_after: float | None = None
        """The answer's `retryAfter`, in seconds, if this error ends the call."""

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class BadRequest(Error):
    """Fails the call as `bad_request`, which reads `<method>: <path>: <problem>`."""

    def __init__(self, path: str, problem: str) -> None:
        super().__init__("bad_request", f"{path}: {problem}")


class InternalError(Error):
    """Fails the call as `adapter_error`, or as `module_error` in a core module."""

    def __init__(self, message: str, *, retryable: bool = True) -> None:
        super().__init__("adapter_error", message, retryable=retryable)


class HttpError(Exception):
    """Refuses a request with an HTTP status, and not with an answer envelope."""

    def __init__(self, status: int, code: str, message: str) -> None:
        self.status, self.code, self.message = status, code, message


class StartError(Exception):
    """Stops the module from starting. Only the message is printed, with no traceback."""

"""The response that `ctx.fetch` returns."""

from typing import TYPE_CHECKING, Any

from .text import decode

if TYPE_CHECKING:
    from email.message import Message


class Response:
    """A response whose body has been read. `url` is the final URL, after any redirects."""

    def __init__(self, url: str, status: int, headers: "Message", body: bytes) -> None:
        self.url = url
        self.status = status
        self.headers = headers
        self.body = body

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def text(self) -> str:
        return self.body.decode(self.headers.get_content_charset("utf-8"), "replace")

    def json(self) -> Any:
        return decode(self.body)

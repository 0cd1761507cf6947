"""Implements `ctx.fetch`: permits, redirects and 429s. It is imported on first use."""

import re
from collections.abc import Callable
from email.utils import mktime_tz, parsedate_tz
from urllib.parse import quote, urljoin, urlsplit

from .door import Door
from .errors import Error
from .event_loop import refuse_to_block, stop_if_cancelled
from .extras import MAX_RETRY_AFTER
from .host import Host
from .limits import Permit
from .response import URL_SYNTAX, Request, Response
from .text import log_line

_MAX_REDIRECTS = 20
_DEFAULT_PORTS = {"http": 80, "https": 443}
_SECRET_HEADERS = ("authorization", "proxy-authorization", "cookie", "host")


def fetch(
    host: Host, request: Request, door: Door | None, on_429: Callable[[float], None]
) -> Response:
    """Follows redirects. Passes a 429's delay to `on_429` if it cannot be reported to `door`."""
    refuse_to_block()
    for _ in range(_MAX_REDIRECTS + 1):
        response = _send(host, request, door, on_429)
        location = response.headers["location"]
        if response.status not in (301, 302, 303, 307, 308) or not location:
            return response
        request = _redirected(request, response.status, location)
    raise OSError(f"fetch: gave up after {_MAX_REDIRECTS} redirects")


def _send(
    host: Host, request: Request, door: Door | None, on_429: Callable[[float], None]
) -> Response:
    scheme, server, _ = origin = _origin(request.url)
    if scheme not in _DEFAULT_PORTS or not server:
        raise ValueError("fetch: the URL must start with `https://` or `http://`")
    counted = origin != _origin(host.variables.get("LF_HOST_URL", ""))
    with Permit(door if counted else None) as permit:
        stop_if_cancelled()
        response = host.fetch(request)
        if response.status == 429 and counted:
            seconds = _parse_retry_after(response.headers["retry-after"] or "", host.now())
            try:
                report = permit.throttled if door else on_429
                report(seconds)
            except Error as error:
                log_line(f"cannot report a 429: {error}")
                on_429(seconds)
    return response


def _parse_retry_after(header: str, now: float) -> float:
    """Returns the seconds that a `Retry-After` header asks for, or 1 if it is invalid."""
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", header.strip()):
        return min(float(header), MAX_RETRY_AFTER)
    try:
        date = parsedate_tz(header)
        return min(max(mktime_tz(date) - now, 0), MAX_RETRY_AFTER) if date else 1
    except (ValueError, OverflowError):
        return 1


def _redirected(request: Request, status: int, location: str) -> Request:
    # Headers are read as Latin-1, which gives back the bytes that were sent.
    url = urljoin(request.url, quote(location, URL_SYNTAX, "latin-1"))
    method, headers, body = request.method, request.headers, request.body
    if (status == 303 and method != "HEAD") or (status in (301, 302) and method == "POST"):
        method, body = "GET", None
        headers = {name: v for name, v in headers.items() if not name.startswith("content-")}
    if _origin(url) != _origin(request.url):
        headers = {name: v for name, v in headers.items() if name not in _SECRET_HEADERS}
    return Request(method, url, headers, body, request.timeout)


def _origin(url: str) -> tuple[str, str | None, int | None]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or _DEFAULT_PORTS.get(parts.scheme)

"""Sends one request to a provider, with urllib. It is imported on first use."""

import ssl
import urllib.request
from functools import cache
from urllib.parse import quote, urlsplit

from .proxy import proxy_for
from .response import URL_SYNTAX, Request, Response


def send(request: Request) -> Response:
    url = quote(request.url, URL_SYNTAX)
    outgoing = urllib.request.Request(url, request.body, request.headers, method=request.method)
    if proxy := proxy_for(request.url):
        outgoing.set_proxy(proxy.address, "http")
        for name, value in proxy.headers.items():
            outgoing.add_header(name, value)
    with _opener(urlsplit(url).scheme).open(outgoing, timeout=request.timeout) as incoming:
        return Response(request.url, incoming.status, incoming.headers, incoming.read())


@cache
def _opener(scheme: str) -> urllib.request.OpenerDirector:
    """Builds an opener that follows no redirect, raises for no status and opens no local file."""
    opener = urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.HTTPHandler())
    if scheme == "https":
        opener.add_handler(urllib.request.HTTPSHandler(context=ssl.create_default_context()))
    return opener

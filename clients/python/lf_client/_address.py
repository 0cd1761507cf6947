"""Where a host is, and which addresses may be given its token."""

import os
import re
import socket
import ssl
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import quote, urlsplit

from .errors import SetupError

StrPath: TypeAlias = str | os.PathLike[str]
Targets: TypeAlias = list[tuple[int, Any]]
"""Each has a socket's family, and what to connect that socket to."""


@dataclass(frozen=True)
class Address:
    name: str
    """The address as messages show it."""
    socket_path: str | None = None
    authority: str = "localhost"
    host: str = ""
    port: int = 0
    tls: ssl.SSLContext | None = None
    prefix: str = ""
    """The path that the host's routes are below."""

    @classmethod
    def unix(cls, path: str) -> "Address":
        return cls(f"unix:{path}", path)

    @classmethod
    def parse(cls, url: str, ca: StrPath | None) -> "Address":
        if re.match("unix:.", url):
            return cls.unix(str(Path(url.removeprefix("unix:")).absolute()))
        # The message does not quote the URL, which may be a token.
        with suppress(ValueError):
            if re.fullmatch(r"https?://[\w.:\[\]-]+(/[^?#]*)?", url, re.ASCII | re.IGNORECASE):
                return cls._parse_http(url, ca)
        raise SetupError("the host's URL must be https://HOST, http://127.0.0.1:PORT or unix:PATH")

    @classmethod
    def _parse_http(cls, url: str, ca: StrPath | None) -> "Address":
        parts = urlsplit(url)
        name = f"{parts.scheme}://{parts.netloc}"
        host = (parts.hostname or "").encode("idna").decode()
        is_tls = parts.scheme == "https"
        if not (is_tls or _is_loopback(host)):
            raise SetupError(f"{name} would get the API token in clear text; use https://")
        return cls(
            name,
            authority=parts.netloc,
            host=host,
            port=(443 if is_tls else 80) if parts.port is None else parts.port,
            tls=_tls_context(ca) if is_tls else None,
            prefix=quote(parts.path.rstrip("/"), safe="/%"),
        )

    def known_targets(self) -> Targets:
        """Empty for a name that needs a resolver. No resolver may send `localhost` elsewhere."""
        if self.socket_path:
            return [(socket.AF_UNIX, self.socket_path)]
        if self.host == "localhost":
            return [
                (socket.AF_INET, ("127.0.0.1", self.port)),
                (socket.AF_INET6, ("::1", self.port)),
            ]
        try:
            family = socket.AF_INET if ip_address(self.host).version == 4 else socket.AF_INET6
        except ValueError:
            return []
        return [(family, (self.host, self.port))]

    def resolve(self) -> Targets:
        found = socket.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM)
        return [(family, target) for family, _, _, _, target in found]


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _tls_context(ca: StrPath | None) -> ssl.SSLContext:
    context = ssl.create_default_context()
    try:
        if ca:
            context.load_verify_locations(ca)
    except OSError as error:
        raise SetupError("cannot read `ca`, which must be the path of a PEM file") from error
    return context

"""Write modules for `lf`: declare a `Module`, add handlers, and serve it."""

from .async_ctx import AsyncBrowser, AsyncCtx, AsyncPermit, AsyncSession
from .async_kv import AsyncKv
from .base_ctx import BaseCtx
from .browser import Browser, Session
from .credentials import Credential, CredentialSpec, Field, OAuth2, Refreshed
from .ctx import Ctx
from .errors import BadRequest, Error
from .inbound import InboundRequest, accepted, refused, reply, reply_html
from .kv import UNSET, Kv
from .limits import Permit
from .module import Module
from .response import Response

__all__ = [
    "UNSET",
    "AsyncBrowser",
    "AsyncCtx",
    "AsyncKv",
    "AsyncPermit",
    "AsyncSession",
    "BadRequest",
    "BaseCtx",
    "Browser",
    "Credential",
    "CredentialSpec",
    "Ctx",
    "Error",
    "Field",
    "InboundRequest",
    "Kv",
    "Module",
    "OAuth2",
    "Permit",
    "Refreshed",
    "Response",
    "Session",
    "accepted",
    "refused",
    "reply",
    "reply_html",
]

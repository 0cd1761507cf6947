"""Write modules for `lf`: declare a `Module`, add handlers, and serve it."""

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
    "BadRequest",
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

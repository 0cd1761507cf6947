"""Write modules for `lf`: declare a `Module`, add handlers, and serve it."""

from .ctx import Credential, Ctx
from .errors import BadRequest, Error
from .kv import UNSET, Kv
from .limits import Permit
from .module import Module
from .response import Response

__all__ = [
    "UNSET",
    "BadRequest",
    "Credential",
    "Ctx",
    "Error",
    "Kv",
    "Module",
    "Permit",
    "Response",
]

"""The types of a credential's declaration, and of the credential that a call carries."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypedDict

_TOKEN_FIELDS = ("access_token", "refresh_token", "expires_at")


class _Named(TypedDict):
    name: str


class Field(_Named, total=False):
    """One setting, or one field of a credential. `secret` defaults to true."""

    label: str
    secret: bool
    optional: bool


class _Endpoints(TypedDict):
    authorizeUrl: str
    tokenUrl: str


class OAuth2(_Endpoints, total=False):
    """A provider's OAuth 2 endpoints and options."""

    scopes: Sequence[str]
    clientAuth: Literal["basic", "body"]
    pkce: bool
    authorizeParams: Mapping[str, str]


class _NameAndKind(_Named):
    kind: Literal["static", "oauth2"]


class CredentialSpec(_NameAndKind, total=False):
    """One way to sign in at the provider. The kind `oauth2` needs the key `oauth2`."""

    fields: Sequence[Field]
    oauth2: OAuth2


class Refreshed(TypedDict):
    """What `refreshCredential` returns: the fields that changed."""

    fields: Mapping[str, str]


class Credential(NamedTuple):
    """The credential that the call uses at the provider."""

    name: str
    fields: dict[str, str]

    def __repr__(self) -> str:
        """Leaves out the fields, which hold secrets."""
        return f"Credential(name={self.name!r})"


def field_names(spec: CredentialSpec) -> set[str]:
    tokens = _TOKEN_FIELDS if spec.get("kind") == "oauth2" else ()
    return {*tokens, *(field["name"] for field in spec.get("fields") or ())}

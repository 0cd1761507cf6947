"""Collects an answer's `credentialUpdate`, `cost` and `retryAfter`.

The values are checked when added and kept outside the handler, so they are sent even if it fails.
"""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from .credentials import Credential, CredentialSpec, field_names
from .errors import InternalError
from .text import excerpt

MAX_RETRY_AFTER = 3650 * 86400
"""The longest `retryAfter` that a host accepts, in seconds."""


class Extras:
    def __init__(self, declared: Sequence[CredentialSpec]) -> None:
        self._declared = declared
        self.keys: dict[str, Any] = {}
        """The keys to add to the answer envelope."""

    def update_credential(self, sent: Credential | None, fields: Mapping[str, str | None]) -> None:
        """Records the update, and applies it to `sent` so that the handler sees the new values."""
        action = "update the credential"
        if sent is None:
            raise _usage_error(action, "the call carries none")
        specs = (spec for spec in self._declared if spec["name"] == sent.name)
        known = next(map(field_names, specs), set())
        for field, value in fields.items():
            if field not in known:
                name = excerpt(sent.name)
                raise _usage_error(action, f'"{name}" declares no field "{excerpt(field)}"')
            if not isinstance(value, str | None):
                raise _usage_error(action, f'"{field}" must be a string')
        if changed := {field: value for field, value in fields.items() if value is not None}:
            sent.fields.update(changed)
            update = self.keys.setdefault("credentialUpdate", {"name": sent.name, "fields": {}})
            update["fields"].update(changed)

    def charge(self, microdollars: float, label: str) -> None:
        if not _is_amount(microdollars) or not isinstance(label, str):
            raise _usage_error("charge", "give the microdollars, zero or more, and a label")
        self.keys.setdefault("cost", []).append({"microdollars": microdollars, "label": label})

    def add_cost_of(self, answer: object) -> None:
        """Adds the lines of an answer's `cost`, if it has one."""
        if isinstance(answer, dict):
            for line in answer.get("cost") or []:
                self.charge(line["microdollars"], line["label"])

    def retry_after(self, seconds: float) -> None:
        if not _is_amount(seconds):
            raise _usage_error("ask for quiet", "give the seconds, zero or more")
        self.keys["retryAfter"] = max(self.keys.get("retryAfter", 0), min(seconds, MAX_RETRY_AFTER))


def _is_amount(value: object) -> bool:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return False
    return 0 <= value <= sys.float_info.max


def _usage_error(action: str, problem: str) -> InternalError:
    """The error is not retryable, because a retry would repeat the module's mistake."""
    return InternalError(f"cannot {action}: {problem}", retryable=False)

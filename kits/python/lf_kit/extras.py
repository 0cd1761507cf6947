"""What an answer carries beside its outcome.

It is checked as it is given and kept outside the handler, so that it is sent however that ends.
"""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from .credentials import Credential, CredentialSpec, field_names
from .errors import Failure
from .text import excerpt

LONGEST_QUIET = 3650 * 86400
"""The most seconds of quiet that a host takes note of."""


class Extras:
    def __init__(self, declared: Sequence[CredentialSpec]) -> None:
        self._declared = declared
        self.keys: dict[str, Any] = {}
        """As the answer spells them."""

    def update_credential(self, sent: Credential | None, fields: Mapping[str, str | None]) -> None:
        """Also changes `sent`, in place."""
        doing = "update the credential"
        if sent is None:
            raise _cannot(doing, "the call carries none")
        known = next((field_names(it) for it in self._declared if it["name"] == sent.name), set())
        for field, value in fields.items():
            if field not in known:
                raise _cannot(doing, f'"{excerpt(sent.name)}" declares no field "{excerpt(field)}"')
            if not isinstance(value, str | None):
                raise _cannot(doing, f'"{field}" must be a string')
        if changed := {field: value for field, value in fields.items() if value is not None}:
            sent.fields.update(changed)
            update = self.keys.setdefault("credentialUpdate", {"name": sent.name, "fields": {}})
            update["fields"].update(changed)

    def charge(self, microdollars: float, label: str) -> None:
        if not _is_amount(microdollars) or not isinstance(label, str):
            raise _cannot("charge", "give the microdollars, zero or more, and a label")
        self.keys.setdefault("cost", []).append({"microdollars": microdollars, "label": label})

    def charge_as_in(self, answer: object) -> None:
        """Adds the lines of an answer's `cost`, if it has one."""
        if isinstance(answer, dict):
            for line in answer.get("cost") or []:
                self.charge(line["microdollars"], line["label"])

    def retry_after(self, seconds: float) -> None:
        if not _is_amount(seconds):
            raise _cannot("ask for quiet", "give the seconds, zero or more")
        self.keys["retryAfter"] = max(self.keys.get("retryAfter", 0), min(seconds, LONGEST_QUIET))


def _is_amount(value: object) -> bool:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return False
    return 0 <= value <= sys.float_info.max


def _cannot(doing: str, problem: str) -> Failure:
    """The module's own fault, which a second try would repeat."""
    return Failure(f"cannot {doing}: {problem}", retryable=False)

"""Reads the plain forms of a project's variables, as docs/clients.md lists them.

A value in any other form is an error once it is needed, because a guess could name another host.
"""

import os
import re

from .errors import SetupError

# A quoted value may span lines, and what it holds is not an assignment.
_ASSIGNMENT = re.compile(
    r"""^[ \t]*(?:export[ \t]+)?([A-Za-z_][\w.-]*)[ \t]*=
    (?: [ \t]*'([^']*)' | [ \t]*"((?:[^"\\]|\\[\s\S])*)" | (.*) )""",
    re.ASCII | re.MULTILINE | re.VERBOSE,
)
_REFERENCE = re.compile(r"\$\{([A-Za-z_]\w*)(?::-([^${}]*))?\}|\$", re.ASCII)


class Variables:
    """The real environment, and behind it the text of the `.env` file at `path`."""

    def __init__(self, text: str, path: object) -> None:
        self._from_file: dict[str, str | SetupError] = {}
        for assignment in _ASSIGNMENT.finditer(text):
            name = assignment[1]
            try:
                self._from_file[name] = self._value(assignment, f"{name} in {path}")
            except SetupError as error:
                self._from_file[name] = error

    def get(self, name: str) -> str | None:
        value = os.environ.get(name, self._from_file.get(name))
        if isinstance(value, SetupError):
            raise value
        return value

    def expand(self, text: str, where: str) -> str:
        def substitute(reference: re.Match[str]) -> str:
            name, fallback = reference.groups()
            if name is None:
                raise too_rich(where)
            value = self.get(name)
            if fallback is not None:
                return value or with_home(fallback, where)
            if value is None:
                raise SetupError(f"{where} names {name}, which is not set")
            return value

        return _REFERENCE.sub(substitute, text)

    def _value(self, assignment: re.Match[str], where: str) -> str:
        _, single_quoted, double_quoted, rest = assignment.groups()
        if single_quoted is not None:
            return single_quoted
        if double_quoted is not None and "\\" not in double_quoted:
            return self.expand(double_quoted, where)
        bare = re.sub(r"[ \t]#.*", "", rest or "").strip()
        if rest is None or re.search(r"""^['"`]|[:=]~|\\""", bare):
            raise too_rich(where)
        return self.expand(with_home(bare, where), where)


def with_home(path: str, where: str) -> str:
    if re.match("~[^/]", path):
        raise too_rich(where)
    return os.path.expanduser(path)


def too_rich(where: str) -> SetupError:
    advice = "write it plainly, or set LF_STATE_DIR, LF_API_TOKEN or LF_URL in the environment"
    return SetupError(f"{where} has a form that only lf itself reads; {advice}")

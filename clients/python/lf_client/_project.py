"""Finds a project, and the socket and token of the host that runs it."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ._address import Address, StrPath
from ._dotenv import Variables, too_rich, with_home
from .errors import NoHostError, SetupError

_FILE_NAME = "lf.yaml"
_NEAR_MISS = re.compile(r"\s*\.*lf(\.yml)*(\.ya?ml)(\.txt)*\s*", re.IGNORECASE)
_RECORD_VERSION = 1
# A host locks this byte of its record for as long as it runs.
_PUBLISHED_BYTE = 1
# The value is quoted without escapes, or starts with no character that YAML gives a meaning.
# It does not go on in an indented line.
_PLAIN_STATE_DIR = re.compile(
    r"""^stateDir[ \t]*:[ \t]+ (?: '([^'\n]+)' | "([^"\\\n]+)" | ([^\s'"&*!|>\[{\#].*?) )
    (?:[ \t]+\#.*|[ \t]*)$ (?!\s*\n[ \t]+\S)""",
    re.MULTILINE | re.VERBOSE,
)


class Project:
    def __init__(self, path: StrPath | None) -> None:
        """`path` is an `lf.yaml` or its folder. By default, it is the nearest one upwards."""
        with _reading("the project"):
            file = _named(path) if path else _nearest(Path.cwd())
            # Only the folder is resolved: an lf.yaml that is a link belongs where the link is.
            self._root = file.parent.resolve()
            dotenv = self._root / ".env"
            self._variables = Variables("" if dotenv.is_dir() else _read_text(dotenv), dotenv)
            folder = Path.cwd() if os.environ.get("LF_STATE_DIR") else self._root
            written = self._variables.get("LF_STATE_DIR") or self._configured_state_dir(file)
            # The folder is resolved now, so that it outlasts a release that links to it.
            self._state_dir = (folder / with_home(written, "the state folder's path")).resolve()

    def address(self) -> Address:
        """Reads the record each time, since a host that starts again may have another socket."""
        path = self._state_dir / "host.json"
        with _reading(path):
            text = _read_published(path)
            if not text:
                raise NoHostError(f"lf is not running in {self._root}; start it with `lf up`")
            match json.loads(text):
                case {"version": version} if version != _RECORD_VERSION:
                    raise ValueError(
                        f"its format is version {version}, and this client reads "
                        f"{_RECORD_VERSION}; use the client of the lf that runs"
                    )
                case {"socket": str(socket)}:
                    return Address.unix(socket)
            raise ValueError("it is damaged; `lf up` writes it again")

    def token(self) -> str:
        path = self._state_dir / "api-token"
        token = (self._variables.get("LF_API_TOKEN") or "").strip() or _read_text(path).strip()
        if not token:
            raise SetupError(f"there is no {path}; set LF_API_TOKEN as the host has it")
        return token

    def _configured_state_dir(self, file: Path) -> str:
        text = re.sub(r"(?m)^[ \t]*#.*", "", _read_text(file))
        where = f"stateDir in {file}"
        if not re.search(r"\bstateDir\b", re.sub(r"""(?m)[ \t]#[^'"\n]*$""", "", text)):
            return ".lf"
        found = _PLAIN_STATE_DIR.search(text)
        is_repeated = len(re.findall(r"(?m)^stateDir\b", text)) > 1
        if not found or is_repeated or (found[3] or "").lower() in ("~", "null"):
            raise too_rich(where)
        path = self._variables.expand(found[1] or found[2] or found[3], where)
        if not path:
            raise SetupError(f"{where} is empty; name a folder")
        return path


def _named(path: StrPath) -> Path:
    given = Path(with_home(os.fspath(path), "the project's path"))
    file = given / _FILE_NAME if given.is_dir() else given
    if not file.exists():
        raise SetupError(f"{file}: no such file; check the path, or run `lf init` there")
    return file


def _nearest(start: Path) -> Path:
    for folder in (start, *start.parents):
        if os.path.lexists(folder / _FILE_NAME):
            return folder / _FILE_NAME
        # A folder on the way up may be one that this user can pass through and not list.
        with suppress(PermissionError):
            if near_miss := min(filter(_NEAR_MISS.fullmatch, os.listdir(folder)), default=None):
                raise SetupError(f"{folder / near_miss}: rename it to {_FILE_NAME}")
    advice = "name a project with LF_CONFIG, or a host with LF_URL and LF_API_TOKEN"
    raise SetupError(f"there is no {_FILE_NAME} in {start} or any folder above; {advice}")


def _read_published(path: Path) -> bytes:
    """Empty unless a host holds the record's lock, which the kernel frees however the host ends."""
    with suppress(FileNotFoundError), path.open("rb", buffering=0) as file:
        file.seek(_PUBLISHED_BYTE)
        try:
            os.lockf(file.fileno(), os.F_TEST, 1)
        except (BlockingIOError, PermissionError):
            file.seek(0)
            return file.read()
    return b""


def _read_text(path: Path) -> str:
    """A file's text with plain line ends. A missing file is empty."""
    with _reading(path), suppress(FileNotFoundError):
        return path.read_text("utf-8-sig")
    return ""


@contextmanager
def _reading(subject: object) -> Iterator[None]:
    try:
        yield
    except PermissionError as error:
        advice = "run as lf's user, or set LF_URL and LF_API_TOKEN"
        raise SetupError(f"cannot read {subject}: {error.strerror}; {advice}") from error
    except (OSError, ValueError) as error:
        raise SetupError(f"cannot read {subject}: {error}") from error

"""`python -m lf_kit FILE` serves the module that FILE defines.

This file also runs by its path, from a copy of the kit that is not installed.
"""

import os
import sys

KIT = os.path.dirname(os.path.realpath(__file__))
# Running this file by path puts its folder on `sys.path`, where the kit's files would hide other
# modules of the same name. Remove the folder before anything else is imported.
sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != KIT]

from importlib.machinery import SourceFileLoader  # noqa: E402
from importlib.util import find_spec, module_from_spec, spec_from_file_location  # noqa: E402
from types import ModuleType  # noqa: E402


def load(name: str, path: str) -> ModuleType:
    spec = spec_from_file_location(name, path, loader=SourceFileLoader(name, path))
    if spec is None or spec.loader is None:
        sys.exit(f"error: cannot load {path!r}")
    loaded = sys.modules[name] = module_from_spec(spec)
    spec.loader.exec_module(loaded)
    return loaded


def import_name(path: str) -> str:
    """Returns the file's stem, so that siblings can import it, unless another module has it."""
    stem = os.path.splitext(os.path.basename(path))[0]
    found = find_spec(stem) if stem.isidentifier() and stem not in sys.modules else None
    return stem if found and found.origin == path else "__lf_module__"


def main() -> None:
    if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
        sys.exit("usage: python -m lf_kit FILE")
    if __package__:
        # `python -m` puts the working directory first, ahead of the standard library.
        sys.path.sort(key=lambda entry: entry == os.getcwd())
    else:
        load("lf_kit", os.path.join(KIT, "__init__.py"))
    from lf_kit import Module

    path = os.path.realpath(sys.argv[1])
    if not os.path.isfile(path):
        sys.exit(f"error: no file {path!r}; give the path of a Python file that defines a Module")
    sys.argv = [path]
    # The folder goes last, because a module is often named after a library that it imports.
    sys.path.append(os.path.dirname(path))
    names = vars(load(import_name(path), path))
    modules = {value: name for name, value in names.items() if isinstance(value, Module)}
    if not modules:
        sys.exit(f'error: {path!r} defines no module; add `module = lf_kit.Module("name")`')
    if len(modules) > 1:
        sys.exit(f"error: {path!r} defines the modules {', '.join(modules.values())}; keep one")
    next(iter(modules)).run()


if __name__ == "__main__":
    main()

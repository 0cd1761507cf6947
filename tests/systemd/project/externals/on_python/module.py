"""Shows what a module under the service is given, and runs out of memory on request."""

import os

from lf_kit import Ctx, Module

module = Module("on_python", package="@local/on_python")


@module.plugin("token", returns="text")
def token(args: dict[str, str], ctx: Ctx) -> dict[str, str]:
    """Gives the module's secret."""
    return {"text": os.environ["MODULE_TOKEN"]}


@module.plugin("variables", returns="text")
def variables(args: dict[str, str], ctx: Ctx) -> dict[str, str]:
    """Gives the variables that the unit's override sets."""
    return {"text": f"{os.environ['FROM_UNIT']}, {os.environ['FROM_FILE']}"}


@module.plugin("grow", returns="text")
def grow(args: dict[str, str], ctx: Ctx) -> dict[str, str]:
    """Fills more memory than the service may use."""
    return {"text": str(len(b"x" * (500 << 20)))}

"""A package of plugins: functions that take named arguments."""

from lf_kit import Ctx, Module

module = Module("my_module", package="@local/my_module")


@module.plugin("greet", required={"name": "text"}, returns="text")
def greet(args: dict[str, str], ctx: Ctx) -> dict[str, str]:
    """Greets someone by name."""
    return {"text": f"Hello, {args['name']}!"}

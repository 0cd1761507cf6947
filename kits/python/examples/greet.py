"""A package with one plugin."""

from lf_kit import Ctx, Module

module = Module("greet", package="@acme/greet")


@module.plugin("say-hello", required={"name": "text"}, returns="text")
def say_hello(args: dict[str, str], ctx: Ctx) -> dict[str, str]:
    """Greets someone by name."""
    return {"text": f"Hello, {args['name']}!"}


if __name__ == "__main__":
    module.run()

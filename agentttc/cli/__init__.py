"""The `agentttc` command. Each subcommand is a module of `commands`, imported when it is used."""

import importlib
import logging
import pkgutil
import sys
from typing import Annotated

import typer

from agentttc.cli import commands
from agentttc.errors import TTCError

_EXTRA_OF_MODULE = {
    "docker": "harness",
    "fastapi": "serve",
    "jinja2": "harness",
    "minisweagent": "mini",
    "prometheus_client": "serve",
    "psutil": "local",
    "ray": "ray",
    "safetensors": "local",
    "swebench": "harness",
    "torch": "local",
    "transformers": "local",
    "uvicorn": "serve",
}
# These need more than mini, so the hint names it all at once.
_EXTRAS_WITH_MINI = {"demo": "mini,local"} | dict.fromkeys(
    ("run", "pilot", "grade", "pull", "report"), "harness"
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"agentttc {version('agentttc')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Test-time compute for coding agents."""


def build_app(arguments: list[str]) -> typer.Typer:
    # Tracebacks must not show locals: they hold API keys.
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_root)
    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    for name in [name for name in names if [name] == arguments[:1]] or names:
        command = importlib.import_module(f"{commands.__name__}.{name}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def main() -> None:
    logging.basicConfig(format="%(levelname)s: %(message)s")
    try:
        build_app(sys.argv[1:])()
    except TTCError as error:
        sys.exit(f"error: {error}")
    except ModuleNotFoundError as error:
        if not (extra := _EXTRA_OF_MODULE.get((error.name or "").partition(".")[0])):
            raise
        if extra == "mini":
            extra = _EXTRAS_WITH_MINI.get(sys.argv[1], extra)
        sys.exit(f"error: {error.name} is missing. In the checkout, run: pip install '.[{extra}]'")

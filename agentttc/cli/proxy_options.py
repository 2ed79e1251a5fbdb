"""The command-line options that `serve` and `launch` share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Upstreams = Annotated[
    list[str], Option(help="The model server's API. Repeat it for several servers.")
]
Config = Annotated[
    str | None,
    Option("--config", "-c", help="A preset, or a YAML file with `ttc` and `proxy` sections."),
]
Log = Annotated[Path | None, Option(help="The selection log.", show_default="the `log` setting")]

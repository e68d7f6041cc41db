"""The `hilum` command. Each command imports its heavy dependencies only when it runs."""

import sys
from typing import Annotated

import typer

from hilum import __version__
from hilum.cli import cluster, froc, predict, reading, running, scans
from hilum.errors import HilumError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

for command in (
    running.demo,
    running.run,
    running.plan,
    reading.status,
    reading.logs,
    reading.report,
    reading.review,
    scans.inspect,
    scans.convert,
    predict.predict,
    froc.froc,
    running.phantoms,
    cluster.submit,
    cluster.controller,
    running.step,
):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def hilum(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Train and evaluate medical-imaging models. Research software, not a medical device."""


def main() -> None:
    try:
        app(prog_name="hilum")
    except (HilumError, OSError) as error:
        print(f"hilum: {error}", file=sys.stderr)
        sys.exit(error.exit_status if isinstance(error, HilumError) else 1)
    except MemoryError:
        sys.exit("hilum: there is not enough memory for this input.")

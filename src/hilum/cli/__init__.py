"""The `hilum` command. Each command imports its heavy dependencies only when it runs."""

import sys
from collections.abc import Callable
from typing import Annotated

import typer

from hilum import __version__
from hilum.cli import (
    cluster,
    compare,
    doctor,
    export,
    froc,
    gc,
    import_,
    init,
    inspect,
    labels,
    names,
    phantoms,
    plan,
    predict,
    report,
    run,
    runs,
    status,
    step,
    tensorboard,
)
from hilum.cli.common import print_text
from hilum.cli.help import Command, Group
from hilum.errors import HilumError
from hilum.settings import enable_huge_pages

app = typer.Typer(
    cls=Group, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)

PANELS: dict[str, list[Callable[..., None]]] = {
    "Train": [doctor.doctor, run.demo, init.init, plan.plan, run.run, cluster.submit],
    "Read runs": [
        runs.runs,
        status.status,
        status.logs,
        tensorboard.tensorboard,
        report.report,
        report.review,
        export.export,
    ],
    "Use and score models": [predict.predict, froc.froc, compare.compare],
    "Data and space": [
        import_.import_,
        inspect.inspect,
        inspect.convert,
        labels.labels,
        phantoms.phantoms,
        gc.gc,
    ],
    "What the containers run": [cluster.controller, step.step],
}
for panel, commands in PANELS.items():
    for command in commands:
        app.command(command.__name__.rstrip("_"), cls=Command, rich_help_panel=panel)(command)
app.add_typer(names.app, name="names", rich_help_panel="Use and score models")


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
    enable_huge_pages()
    try:
        app(prog_name="hilum")
    except (HilumError, OSError) as error:
        print_text(f"hilum: {error}", sys.stderr)
        sys.exit(error.exit_status if isinstance(error, HilumError) else 1)
    except MemoryError:
        sys.exit("hilum: there is not enough memory for this input.")

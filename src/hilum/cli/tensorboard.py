"""`hilum tensorboard`: write runs' curves and settings as event files."""

import shlex
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from hilum.api import open_chosen_store
from hilum.cli.common import AsJson, StoreUri, print_json, show_progress
from hilum.cli.tables import print_table
from hilum.errors import RefusalError
from hilum.runs.catalogue import list_runs
from hilum.runs.folder import RunFolder
from hilum.runs.following import poll_until_ended, wait_for_run
from hilum.settings import read_settings
from hilum.store.outages import retry_outages


def tensorboard(
    runs: Annotated[
        list[str] | None,
        typer.Argument(metavar="RUN", help="NAME (its latest run) or NAME/ID. Default: all runs."),
    ] = None,
    out: Annotated[
        Path, typer.Option(metavar="DIR", file_okay=False, help="Folder for the event files.")
    ] = Path("hilum-tensorboard"),
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep adding new points until the runs end.")
    ] = False,
    store: StoreUri = None,
    as_json: AsJson = False,
) -> None:
    """Write the curves and settings of runs, finished or not, as event files for TensorBoard."""
    from hilum.curves.event_files import RunExporter

    opened = open_chosen_store(store)
    if runs:
        find = wait_for_run if follow else RunFolder.find
        folders = list(dict.fromkeys(find(opened, run) for run in runs))
    else:
        folders = [record.folder for record in list_runs(opened) if record.status and record.run]
    if not folders:
        raise RefusalError(f"{opened.uri} has no runs. Check --store or HILUM_STORE.")
    if not as_json:
        print(f"To see the curves, run: tensorboard --logdir {shlex.quote(str(out))}\n", flush=True)

    with (
        show_progress(bars=False),  # in the background, they would keep erasing the prompt
        retry_outages(read_settings().store_patience_s),
        ExitStack() as stack,
    ):
        exporters = {one: stack.enter_context(closing(RunExporter(one, out))) for one in folders}
        rows = {}
        for folder, status in islice(poll_until_ended(*folders), None if follow else len(folders)):
            exporters[folder].update(status)
            trainings = exporters[folder].trainings
            rows[folder] = {"run": folder.title, "phase": status.phase, "trainings": trainings}
    if as_json:
        print_json({"folder": str(out.absolute()), "runs": [*rows.values()]})
    else:
        print_table(["RUN", "PHASE", "TRAININGS"], [[*row.values()] for row in rows.values()])

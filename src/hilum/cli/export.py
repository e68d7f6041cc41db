"""`hilum export`: take a run out of the store."""

from pathlib import Path
from typing import Annotated

import typer

from hilum.api import open_chosen_store
from hilum.cli.common import AsJson, StoreUri, print_json
from hilum.errors import RefusalError


def export(
    run: Annotated[
        str,
        typer.Argument(
            metavar="RUN", help="NAME for its last complete run, NAME/ID, or a stable model name."
        ),
    ],
    folder: Annotated[str, typer.Argument(metavar="DIR", help="A new or empty local folder.")],
    store: StoreUri = None,
    as_json: AsJson = False,
) -> None:
    """Write a run's model, report, tables, figures, spec and provenance to a folder."""
    from hilum.runs.export import export_run
    from hilum.runs.stored_models import find_model_run

    if "://" in folder:
        raise RefusalError(f"{folder} is not a local folder. Export to one, then copy it.")
    run_folder = find_model_run(open_chosen_store(store), run)
    target = Path(folder).expanduser().absolute()
    files = export_run(run_folder, target)
    if as_json:
        print_json({"run": run_folder.title, "folder": str(target), "files": files})
    else:
        print(f"Exported {run_folder.title} as {len(files)} files to {target}")

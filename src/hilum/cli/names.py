"""`hilum names`: list stable model names, and move them by hand."""

from typing import Annotated

import typer

from hilum.api import open_chosen_store
from hilum.cli.common import AsJson, StoreUri, print_json
from hilum.cli.help import Command, Group
from hilum.cli.tables import print_table
from hilum.runs.registry import Candidate, ModelRegistry, ModelVersion, check_name

app = typer.Typer(
    cls=Group, no_args_is_help=True, help="Manage stable model names (the model registry)."
)

Name = Annotated[str, typer.Argument(metavar="NAME", help="A stable model name.")]
Why = Annotated[str, typer.Option(metavar="TEXT", help="A reason, to keep in the name's history.")]


@app.command("list", cls=Command)
def list_names(store: StoreUri = None, as_json: AsJson = False) -> None:
    """Show each name and the model that it stands for."""
    _print_versions(ModelRegistry(open_chosen_store(store)).latest_versions(), as_json)


@app.command(cls=Command)
def history(name: Name, store: StoreUri = None, as_json: AsJson = False) -> None:
    """Show every model that a name has pointed to, oldest first."""
    _print_versions(ModelRegistry(open_chosen_store(store)).require_history(name), as_json)


@app.command("set", cls=Command)
def set_name(
    name: Name,
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A complete run, a model file or another name.")
    ],
    why: Why = "",
    store: StoreUri = None,
    as_json: AsJson = False,
) -> None:
    """Create a name or point it to a model, bypassing the promotion gate."""
    from hilum.runs.stored_models import StoredModel

    check_name(name)
    names = ModelRegistry(open_chosen_store(store))
    stored = StoredModel.find(model, names.store)
    with stored.fetched() as (file, bundle):
        version = names.set(
            name, Candidate(file, bundle.digest(), bundle.card.task, stored.run), why
        )
    _print_version(version, as_json)


@app.command(cls=Command)
def back(name: Name, why: Why = "", store: StoreUri = None, as_json: AsJson = False) -> None:
    """Roll a name back to its previous model. Repeat to go further back."""
    _print_version(ModelRegistry(open_chosen_store(store)).roll_back(name, why), as_json)


def _print_version(version: ModelVersion, as_json: bool) -> None:
    if as_json:
        print_json(version.model_dump(mode="json"))
    else:
        _print_versions([version], as_json)


def _print_versions(versions: list[ModelVersion], as_json: bool) -> None:
    if as_json:
        print_json([version.model_dump(mode="json") for version in versions])
        return
    print_table(
        ["NAME", "MOVE", "WHEN (UTC)", "HOW", "TASK", "DIGEST", "RUN", "WHY"],
        [
            [
                version.name,
                version.number,
                f"{version.when:%Y-%m-%d %H:%M}",
                version.how,
                version.task,
                version.digest[:12],
                version.run or "",
                " ".join(version.why.split()),
            ]
            for version in versions
        ],
    )

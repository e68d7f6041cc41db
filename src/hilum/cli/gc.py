"""`hilum gc`: reclaim space in the store."""

from collections import defaultdict
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated

import typer
from rich.filesize import decimal

from hilum.api import open_chosen_store
from hilum.cli.common import (
    AsJson,
    StoreUri,
    print_json,
    show_progress,
)
from hilum.cli.tables import print_table
from hilum.errors import RefusalError
from hilum.runs.catalogue import list_runs

if TYPE_CHECKING:
    from hilum.runs.gc.garbage import Garbage

A_CENTURY_IN_DAYS = 36_500
A_YEAR_IN_MINUTES = 525_600


def gc(
    wanted: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="RUN",
            help="Runs to delete: NAME for all of its runs, NAME/ID, or a pattern such as 'try-*'.",
        ),
    ] = None,
    older_than: Annotated[
        int | None,
        typer.Option(
            metavar="DAYS",
            min=0,
            max=A_CENTURY_IN_DAYS,
            help="Delete runs that ended at least this many days ago.",
        ),
    ] = None,
    keep_last: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            help="Delete runs older than the last N complete ones of each name or pattern.",
        ),
    ] = None,
    deleted: Annotated[
        bool, typer.Option("--deleted", help="Delete runs that were deleted from the cluster.")
    ] = False,
    force: Annotated[
        bool,
        typer.Option("--force", help="Delete NAME/ID even if it seems active or is damaged."),
    ] = False,
    grace: Annotated[
        int,
        typer.Option(
            metavar="MINUTES",
            min=0,
            max=A_YEAR_IN_MINUTES,
            help="How long a lost run or unfinished write must be idle to be deleted.",
        ),
    ] = 60,
    yes: Annotated[
        bool, typer.Option("--yes", help="Really delete. Without this, it is a dry run.")
    ] = False,
    store: StoreUri = None,
    as_json: AsJson = False,
) -> None:
    """Free space in the store: show what can be deleted, and delete it with --yes.

    A run is deleted only if it meets all the conditions given. With no conditions, only data that
    no run needs is deleted.
    """
    from hilum.runs.gc.deletion import collect_garbage
    from hilum.runs.gc.garbage import find_garbage
    from hilum.runs.gc.retention import RetentionPolicy

    opened = open_chosen_store(store)
    if not any(any(opened.entries(top)) for top in ("runs", "steps", "sources", "measurements")):
        raise RefusalError(f"{opened.uri} holds no runs or results. Check --store or HILUM_STORE.")
    age = None if older_than is None else timedelta(days=older_than)
    policy = RetentionPolicy(wanted or (), age, keep_last, deleted, force, timedelta(minutes=grace))
    policy.check(list_runs(opened))
    with show_progress():
        garbage = collect_garbage(opened, policy) if yes else find_garbage(opened, policy)
    if as_json:
        _print_garbage_as_json(garbage, yes)
    else:
        _print_garbage(garbage, yes)


def _print_garbage_as_json(garbage: "Garbage", is_removed: bool) -> None:
    print_json(
        {
            "removed": is_removed,
            "bytes": garbage.size,
            "runs": garbage.runs,
            "spared": garbage.retained,
            "notes": garbage.notes,
            "objects": [
                {"key": info.key, "bytes": info.size, "what": what}
                for info, what in garbage.objects.items()
            ],
        }
    )


def _print_garbage(garbage: "Garbage", is_removed: bool) -> None:
    actions = dict.fromkeys(garbage.runs, "removed" if is_removed else "would be removed")
    actions |= {run: f"kept: {why}" for run, why in garbage.retained.items()}
    if actions:
        print_table(["RUN", "ACTION"], actions.items())
        print()
    sizes = defaultdict(list)
    for info, what in garbage.objects.items():
        sizes[what].append(info.size)
    if sizes:
        largest_first = sorted(sizes.items(), key=lambda group: -sum(group[1]))
        print_table(
            ["WHAT", "OBJECTS", "SPACE"],
            [[what, len(each), decimal(sum(each))] for what, each in largest_first],
        )
        print()
    for note in garbage.notes:
        print(note)
    if not sizes:
        print("There is nothing to remove. `hilum gc --help` says how to delete runs.")
    elif is_removed:
        print(f"Freed {decimal(garbage.size)}.")
    else:
        print(f"Nothing was removed. Add --yes to free {decimal(garbage.size)}.")

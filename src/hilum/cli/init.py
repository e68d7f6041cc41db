"""`hilum init`: write a spec that fits a source and the hardware."""

import re
import shlex
from pathlib import Path
from typing import Annotated

import typer

from hilum.cli.common import AsJson, Changes, print_cohort, print_json, show_progress
from hilum.errors import RefusalError
from hilum.task import TASKS

LONGEST_NAME = 40


def init(
    source: Annotated[str, typer.Argument(help="Folder or s3:// URI with scans and labels.")],
    out: Annotated[Path, typer.Option(metavar="FILE", dir_okay=False, help="The spec to write.")],
    task: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help=f"{', '.join(task.name for task in TASKS)}. Default: by the labels.",
        ),
    ] = None,
    gpus: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, help="GPUs to train on, or 0. Default: this machine's."),
    ] = None,
    gpu_memory: Annotated[
        float | None,
        typer.Option(metavar="GB", help="Memory of each GPU. Default: this machine's, or 8."),
    ] = None,
    cores: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Cores, without a GPU. Default: this machine's."),
    ] = None,
    changes: Changes = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace FILE if it has other content.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Write a commented spec that fits a source's scans and labels, and the hardware."""
    from hilum.autoconfig.configure import configure_run
    from hilum.autoconfig.hardware import Hardware
    from hilum.store.user_files import write_atomically

    tasks = {one.name: one for one in TASKS}
    if task is not None and task not in tasks:
        raise RefusalError(f"--task {task} is not known. Name one of {', '.join(tasks)}.")
    hardware = Hardware.detect(cores, gpus, gpu_memory)
    with show_progress():
        found = configure_run(
            source, _name_run(out), hardware, tasks.get(task or ""), changes or []
        )
    with write_atomically(out, overwrite=overwrite) as draft:
        draft.write_text(found.text, encoding="utf-8")

    if as_json:
        summary = {"file": str(out.absolute()), "task": found.run.spec.task, "notes": found.notes}
        print_json(summary | {"cohort": found.cohort.model_dump(), "reasons": found.reasons})
        return
    print(*found.notes, sep="\n", end="\n\n")
    print_cohort(found.cohort)
    file = shlex.quote(str(out))
    print(f"\nWrote a spec for {found.run.spec.task} on {hardware}, with its reasons. Next:")
    print(f"  hilum plan {file}\n  hilum run {file}")


def _name_run(file: Path) -> str:
    """Make a valid run name of the file's name."""
    return "-".join(re.findall(r"[a-z0-9]+", file.stem.lower()[:LONGEST_NAME])) or "run"

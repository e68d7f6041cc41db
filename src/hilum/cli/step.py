"""`hilum step`: what a run's processes and Jobs start."""

from typing import Annotated

import typer


def step(
    uri: Annotated[str, typer.Argument(help="STORE/runs/NAME/ID/steps/STEP.json")],
    shard: Annotated[
        int,
        typer.Option(
            metavar="N", min=0, envvar="JOB_COMPLETION_INDEX", help="Which shard of the step."
        ),
    ] = 0,
) -> None:
    """Run one step of a plan. This is what `hilum run` and the controller's Jobs start."""
    from hilum.worker.supervisor import supervise

    supervise(uri, shard)

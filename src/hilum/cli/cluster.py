"""Commands that talk to Kubernetes: submit and controller."""

import time
from pathlib import Path
from typing import Annotated

import typer

from hilum.api import open_chosen_store
from hilum.cli.common import Changes, SpecFile, StoreUri, show_progress
from hilum.errors import HilumError, RefusalError

POLL_S = 2


def submit(
    file: SpecFile,
    changes: Changes = None,
    wait: Annotated[
        bool, typer.Option("--wait", help="Wait until the run ends or needs review.")
    ] = False,
) -> None:
    """Start a fresh TrainingRun on the cluster, with a suffix that makes its name unique."""
    from hilum.controller.api import Api
    from hilum.runs.specs import load_spec

    run = load_spec(file, None, changes)
    api = Api.connect(run.metadata.namespace)
    body = run.model_dump(mode="json", exclude_unset=True)
    body["metadata"]["generateName"] = body["metadata"].pop("name") + "-"
    name = api.create("trainingruns", body)["metadata"]["name"]
    print(name, flush=True)

    last_line = None
    while wait:
        time.sleep(POLL_S)
        status = api.get(f"trainingruns/{name}").get("status", {})
        if status.get("phase") == "Failed":
            kind = RefusalError if status["reason"] == RefusalError.reason else HilumError
            raise kind(f"{name} failed with {status['reason']}: {status['message']}")
        score_keys = () if status.get("score") == "none" else ("score", "caveat")
        keys = ("phase", "currentStep", "message", *score_keys, "remark")
        words = [status.get(key) for key in keys]
        words.append(status.get("promotion", {}).get("message"))
        if (line := " ".join(filter(None, words))) != last_line:
            print(line, flush=True)
            last_line = line
        wait = status.get("phase") not in ("Complete", "AwaitingReview")


def controller(
    site: Annotated[
        Path,
        typer.Option(metavar="FILE", exists=True, help="The Helm chart's settings for job pods."),
    ],
    store: StoreUri = None,
) -> None:
    """Run this namespace's TrainingRuns as Kubernetes Jobs. The Helm chart starts this."""
    from hilum.controller.api import Api
    from hilum.controller.loop import serve
    from hilum.controller.site import SiteConfig

    with show_progress():
        settings = SiteConfig.model_validate_json(site.read_bytes())
        serve(Api.connect(), open_chosen_store(store), settings)

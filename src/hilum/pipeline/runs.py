"""A run's own folder in the store: its spec, status, failures and logs."""

import secrets
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, Self

from pydantic import BaseModel

from hilum.errors import HilumError, RefusalError, StoppedError, some
from hilum.pipeline.step import Step
from hilum.spec.run import TrainingRun
from hilum.store import Store, open_store

# A runner saves its status far more often than this.
LOST_AFTER = timedelta(minutes=2)
ERRORS = {error.__name__: error for error in (HilumError, RefusalError, StoppedError)}


class StepStatus(BaseModel):
    name: str
    key: str
    state: Literal["Pending", "Running", "Done", "Failed", "Stopped"] = "Pending"
    cached: bool = False
    seconds: float | None = None
    progress: str | None = None


class RunStatus(BaseModel):
    format_version: Literal[1] = 1
    name: str
    id: str
    phase: Literal["Running", "Complete", "Failed", "Stopped", "Lost"] = "Running"
    reason: str | None = None
    model: str | None = None
    report: str | None = None
    metrics: dict[str, Any] | None = None
    steps: list[StepStatus] = []
    updated: datetime | None = None


class Failure(BaseModel):
    error: str
    message: str


@dataclass(frozen=True)
class RunFolder:
    """Each start of a name is a run of its own. Ids sort by time."""

    store: Store
    name: str
    id: str

    @classmethod
    def create(cls, store: Store, run: TrainingRun) -> Self:
        run_id = f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"[:-3] + secrets.token_hex(2)
        folder = cls(store, run.metadata.name, run_id)
        store.write(folder.key("spec.json"), run.model_dump_json(indent=1).encode())
        folder.save_status(RunStatus(name=folder.name, id=run_id))
        return folder

    @classmethod
    def find(cls, store: Store, wanted: str) -> Self:
        """`wanted` is NAME for the latest run of that name, or NAME/ID."""
        keys = (entry.key.split("/") for entry in store.entries("runs"))
        runs = sorted((parts[1], parts[2]) for parts in keys if parts[3:] == ["status.json"])
        if matches := [run for run in runs if wanted in (run[0], "/".join(run))]:
            return cls(store, *matches[-1])
        names = some(sorted({name for name, _ in runs}), limit=10)
        cure = f"It has: {names}." if runs else "It has none; check --store or HILUM_STORE."
        raise RefusalError(f"{store.uri} has no run '{wanted}'. {cure}")

    @classmethod
    def of_step(cls, uri: str) -> tuple[Self, Step]:
        """The inverse of `step_uri`."""
        match uri.rsplit("/", 5):
            case [store_uri, "runs", name, run_id, "steps", file]:
                folder = cls(open_store(store_uri), name, run_id)
                return folder, Step.model_validate_json(
                    folder.store.read(folder.key(f"steps/{file}"))
                )
        raise RefusalError(f"{uri} is not a step: STORE/runs/NAME/ID/steps/STEP.json.")

    def key(self, name: str) -> str:
        return f"runs/{self.name}/{self.id}/{name}"

    def run(self) -> TrainingRun:
        return TrainingRun.model_validate_json(self.store.read(self.key("spec.json")))

    def save_step(self, step: Step) -> None:
        self.store.write(self.key(f"steps/{step.name}.json"), step.model_dump_json().encode())

    def step_uri(self, step: Step) -> str:
        """What to give to `hilum step`, once the step is saved."""
        return self.store.uri_of(self.key(f"steps/{step.name}.json"))

    def save_status(self, status: RunStatus) -> None:
        status.updated = datetime.now(UTC)
        self.store.write(self.key("status.json"), status.model_dump_json(indent=1).encode())

    def status(self) -> RunStatus:
        status = RunStatus.model_validate_json(self.store.read(self.key("status.json")))
        silent = status.updated and datetime.now(UTC) - status.updated > LOST_AFTER
        if status.phase == "Running" and silent:
            status.phase, status.reason = "Lost", "Its runner is gone. Run it again to continue."
        return status

    def record_failure(self, step: Step, error: HilumError) -> None:
        """Only the first is kept: when one process fails, the others fail because of it."""
        failure = Failure(error=type(error).__name__, message=str(error))
        self.store.create(
            self.key(f"failures/{step.name}.json"), failure.model_dump_json().encode()
        )

    def failure(self, step: Step) -> HilumError | None:
        if stored := self.store.read_if_present(self.key(f"failures/{step.name}.json")):
            failure = Failure.model_validate_json(stored)
            return ERRORS[failure.error](failure.message)
        return None

    def save_log(self, step: Step, text: str) -> None:
        self.store.write(self.key(f"logs/{step.name}.log"), text.encode())

    def log(self, step_name: str) -> str:
        return (self.store.read_if_present(self.key(f"logs/{step_name}.log")) or b"").decode()

"""A run's own folder in the store: its spec, status, failures and logs."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self, TypeVar

from pydantic import BaseModel, ValidationError

from hilum.errors import HilumError, RefusalError, list_few
from hilum.monitoring.progress import Progress
from hilum.pipeline.failures import Failure
from hilum.pipeline.results import DamagedError, ResultStore
from hilum.pipeline.step import Step
from hilum.pipeline.summaries import EvaluateSummary
from hilum.runs.gc.lock import register_after_gc
from hilum.runs.status import RunStatus
from hilum.spec.run import TrainingRun
from hilum.store import Store, open_store

# A local runner saves its status far more often than this.
LOST_AFTER = timedelta(minutes=2)
DELETED = "deleted"

Stored = TypeVar("Stored", bound=BaseModel)


def run_id(started: datetime, unique: str) -> str:
    """Return a run's id. Ids sort by start time."""
    return f"{started:%Y%m%d-%H%M%S}-{unique}"


@dataclass(frozen=True)
class RunFolder:
    """The folder of one run. Each start under the same name is a separate run."""

    store: Store
    name: str
    id: str

    @classmethod
    def all(cls, store: Store, wanted: str) -> list[Self]:
        """Return the runs NAME or the run NAME/ID, newest first. Refuse if there is none."""

        def below(folder: str) -> list[list[str]]:
            keys = (entry.key.split("/") for entry in store.entries(folder))
            return sorted((p[1:3] for p in keys if p[3:] == ["status.json"]), reverse=True)

        if re.fullmatch(r"[-\w]+(/[-\w]+)?", wanted) and (runs := below(f"runs/{wanted}")):
            return [cls(store, *run) for run in runs]
        names = list_few(sorted({name for name, _ in below("runs")}), limit=10)
        advice = f"It has: {names}." if names else "It has none; check --store or HILUM_STORE."
        raise RefusalError(f"{store.uri} has no run '{wanted}'. {advice}")

    @classmethod
    def find(cls, store: Store, wanted: str) -> Self:
        return cls.all(store, wanted)[0]

    @classmethod
    def last_complete(cls, store: Store, wanted: str) -> Self:
        """Return the last complete run, or else the latest, whose `outcome` explains why."""
        runs = cls.all(store, wanted)
        return next((run for run in runs if run.status().phase == "Complete"), runs[0])

    @classmethod
    def from_step_uri(cls, uri: str) -> tuple[Self, Step]:
        """Return the folder and the step that a URI from `step_uri` names."""
        match uri.rsplit("/", 5):
            case [store_uri, "runs", name, identity, "steps", file]:
                folder = cls(open_store(store_uri), name, identity)
                return folder, folder._read(f"steps/{file}", Step)
        raise RefusalError(f"{uri} is not a step: STORE/runs/NAME/ID/steps/STEP.json.")

    @property
    def title(self) -> str:
        return f"{self.name}/{self.id}"

    def key(self, name: str) -> str:
        return f"runs/{self.title}/{name}"

    def save_run(self, run: TrainingRun, wait: bool = True) -> None:
        """Save the spec. Once this returns, gc knows the run and keeps the results it finds."""
        self.store.require_conditional_writes()  # before any work, and not at its end
        # Only what the user set: a newer controller's defaults would mean nothing to older pods.
        spec = run.model_dump_json(indent=1, exclude_unset=True)
        register_after_gc(self.store, lambda: self._write("spec.json", spec), wait)

    @property
    def spec_uri(self) -> str:
        """The URI of the saved spec, which `hilum run` takes in place of the original file."""
        return self.store.uri_for(self.key("spec.json"))

    def run(self) -> TrainingRun:
        return self._read("spec.json", TrainingRun)

    def save_step(self, step: Step) -> None:
        self._write(f"steps/{step.name}.json", step.model_dump_json())

    def step_uri(self, step: Step) -> str:
        """Return the argument for `hilum step`, which is valid once the step is saved."""
        return self.store.uri_for(self.key(f"steps/{step.name}.json"))

    def save_status(self, status: RunStatus) -> None:
        self._write("status.json", status.model_dump_json(indent=1))

    def status(self) -> RunStatus:
        status = self._read("status.json", RunStatus)
        silent = status.heartbeat and datetime.now(UTC) - status.heartbeat > LOST_AFTER
        if status.phase == "Running" and silent:
            status.phase, status.reason = "Lost", "RunnerGone"
            status.message = "The same `hilum run` continues it."
        return status

    def note_deletion(self) -> None:
        """Record that the run's TrainingRun was deleted from the cluster."""
        with suppress(FileNotFoundError):  # it never began, or gc has removed it
            status = self.status()
            self._write(DELETED, "")
            if status.phase not in ("Complete", "Failed"):
                status.phase, status.reason = "Stopped", "Deleted"
                status.message = "Its results are kept."
                self.save_status(status)

    def outcome(self) -> EvaluateSummary:
        """Return the evaluate step's summary. Unlike URIs, its keys survive moving the store."""
        status = self.status()
        if status.phase != "Complete":
            raise RefusalError(
                f"The run {self.title} is {status.phase}, so it has no model or report. "
                "Name an earlier one as NAME/ID, or see `hilum status`."
            )
        if not (key := next((step.key for step in status.steps if step.name == "evaluate"), None)):
            raise RefusalError(f"The run {self.title} had no scans. {status.remark}")
        return EvaluateSummary.model_validate(ResultStore(self.store)[key].summary)

    def record_failure(self, step: Step, error: HilumError) -> None:
        """Save an attempt's first failure only, since its other processes fail because of it."""
        with suppress(HilumError, OSError):  # the store may be what failed
            self.store.create(self._failure_key(step), Failure.of(error).model_dump_json().encode())

    def failure(self, step: Step) -> HilumError | None:
        with suppress(FileNotFoundError, ValidationError):
            return Failure.model_validate_json(self.store.read(self._failure_key(step))).error()
        return None

    def save_progress(self, step_name: str, progress: Progress) -> None:
        self._write(f"progress/{step_name}.json", progress.model_dump_json())

    def progress(self, step_name: str) -> Progress:
        """Return what a running step last reported, which may be nothing."""
        with suppress(FileNotFoundError, ValidationError):
            stored = self.store.read(self.key(f"progress/{step_name}.json"))
            return Progress.model_validate_json(stored)
        return Progress()

    def save_log(self, step_name: str, writer: str, text: str, part: int = 0) -> None:
        """Save a part of one process's log. A part may only grow, as others may be following it."""
        self._write(f"logs/{step_name}/{writer}{f'.part{part:05}' if part else ''}.log", text)

    def extend_log(self, step_name: str, writer: str, text: str) -> None:
        """Add the lines of another copy of a writer's log that follow the last stored event."""
        parts = self._read_log_parts(step_name)[writer]
        stored = "".join(parts)
        start = stored.rfind("\n{") + 1  # a traceback's lines may repeat, but no event does
        if added := text.rpartition(stored[start:])[2] if stored else text:
            self.save_log(step_name, writer, added, len(parts))

    def log(self, step_name: str) -> str:
        """Return the logs of all of a step's shards and attempts, in the order they began."""
        texts = map("".join, self._read_log_parts(step_name).values())
        return "".join(sorted(texts, key=lambda text: re.findall(r'"timestamp": "[^"]*', text)[:1]))

    def _read_log_parts(self, step_name: str) -> dict[str, list[str]]:
        """Return the parts of each writer's log, in order."""
        parts = defaultdict(list)
        for entry in sorted(self.store.entries(self.key(f"logs/{step_name}"))):
            writer = entry.key.rpartition("/")[2].partition(".")[0]
            parts[writer].append(self.store.read(entry.key).decode(errors="replace"))
        return parts

    def _failure_key(self, step: Step) -> str:
        return self.key(f"failures/{step.name}/{step.attempt}.json")

    def _read(self, name: str, kind: type[Stored]) -> Stored:
        try:
            return kind.model_validate_json(self.store.read(self.key(name)))
        except ValidationError:
            raise HilumError(
                f"{self.store.uri_for(self.key(name))} was altered, or is from a newer Hilum. "
                "Start the run again; finished steps are kept.",
                DamagedError.reason,
            ) from None

    def _write(self, name: str, text: str) -> None:
        self.store.write(self.key(name), text.encode())

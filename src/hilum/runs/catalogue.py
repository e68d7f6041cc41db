"""Every run of which the store holds a trace, whatever state its record is in."""

import re
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from hilum.errors import HilumError
from hilum.runs.folder import DELETED, LOST_AFTER, RunFolder
from hilum.runs.registry import NAME
from hilum.runs.status import RunStatus
from hilum.spec.run import TrainingRun
from hilum.store import ObjectInfo, Store

ID = r"\d{8}-\d{6}-[0-9a-f]+"
RUN_FOLDER = rf"runs/(?P<name>{NAME.pattern})/(?P<id>{ID})"
RUN_FILE = re.compile(
    rf"{RUN_FOLDER}/(spec\.json|status\.json|{DELETED}|steps/[^/]+\.json"
    r"|progress/[^/]+\.(json|txt)|failures/[^/]+/\d+\.json|logs/[^/]+/[^/]+\.log)"
)
INDEX_RESULT = re.compile(rf"steps/index/(?P<id>{ID})/result\.json")
NAMELESS = "unknown"  # a run whose folder is lost
PARALLEL_READS = 16


@dataclass
class RunRecord:
    folder: RunFolder
    files: list[ObjectInfo]  # those in its folder that Hilum wrote
    run: TrainingRun | None = None
    status: RunStatus | None = None
    damage: str | None = None

    @property
    def title(self) -> str:
        return self.folder.title

    @property
    def is_deleted(self) -> bool:
        """Whether its TrainingRun was deleted from the cluster."""
        return any(file.key == self.folder.key(DELETED) for file in self.files)

    @property
    def phase(self) -> str:
        if self.damage:
            return "Damaged"
        if self.status:
            return self.status.phase
        return "Lost" if self.is_quiet_for(LOST_AFTER) else "Starting"

    def is_quiet_for(self, time: timedelta) -> bool:
        return all(datetime.now(UTC) - file.written >= time for file in self.files)

    def may_be_active(self, grace: timedelta) -> bool:
        """Tell whether the run may be working, or may resume without anyone starting it."""
        if self.damage or not (self.run and self.status):
            return self.phase != "Lost"
        status, is_local = self.status, self.status.heartbeat is not None
        if status.phase == "Lost" or status.reason == "Deleted":  # its steps may outlive it
            return not self.is_quiet_for(grace)
        if is_local:
            return status.phase == "Running"
        is_retried = self.run.spec.retry != status.retry and not self.is_deleted
        return is_retried or status.phase not in ("Complete", "Failed")


def list_runs(store: Store) -> list[RunRecord]:
    """Return a record of every run in the store, newest first."""
    # Before the folders: a run writes its folder first, and gc removes that last.
    indexed = [match for e in store.entries("steps/index") if (match := INDEX_RESULT.match(e.key))]
    files = defaultdict(list)
    for info in store.inventory("runs"):
        if match := RUN_FILE.fullmatch(info.key):
            files[RunFolder(store, match["name"], match["id"])].append(info)
    with ThreadPoolExecutor(PARALLEL_READS) as pool:
        records = list(pool.map(_read, files, files.values()))

    for identity in {match["id"] for match in indexed} - {folder.id for folder in files}:
        damage = f"{store.uri_for(f'steps/index/{identity}')} has no folder below runs/."
        records.append(RunRecord(RunFolder(store, NAMELESS, identity), [], damage=damage))
    return sorted(records, key=lambda record: record.folder.id, reverse=True)


def _read(folder: RunFolder, files: list[ObjectInfo]) -> RunRecord:
    record = RunRecord(folder, files)
    try:
        with suppress(FileNotFoundError):  # it is written second, and removed first
            record.status = folder.status()
        record.run = folder.run()
    except FileNotFoundError:
        record.damage = f"{folder.spec_uri} is missing."
    except (HilumError, OSError) as error:
        record.damage = str(error)
    return record

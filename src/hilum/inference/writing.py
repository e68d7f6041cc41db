"""Writing predictions: the task's table, and the files of each chosen writer."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from hilum.errors import RefusalError
from hilum.formats.writers import OutputCase, Writer
from hilum.models.card import NO_THRESHOLD, Card
from hilum.plugins import WRITERS, load_plugin
from hilum.task import Prediction, find_task


class ScanResult(BaseModel):
    """What became of one scan. The task adds fields of its own, and the paths of its files."""

    model_config = ConfigDict(extra="allow")

    id: str
    title: str
    patient: str
    accepted: bool = True
    reason: str | None = None  # why it has no result
    notes: list[str] = []
    result: str = ""  # in a few words


def describe_result(case: OutputCase, prediction: Prediction) -> dict[str, Any]:
    """Return the fields of a `ScanResult`, once the scan's files are written."""
    own = {"notes": prediction.notes, "result": prediction.summary}
    return identify(case) | own | prediction.details()


def describe_refusal(case: OutputCase, reason: str) -> dict[str, Any]:
    return identify(case) | {"accepted": False, "reason": reason}


def identify(case: OutputCase) -> dict[str, Any]:
    return {"id": case.id, "title": case.title, "patient": case.case.patient}


class OutputWriter:
    """The writer of one model's predictions: its task's own writers and any `further` ones."""

    def __init__(
        self, card: Card, digest: str, further: Sequence[str] = (), threshold: float | None = None
    ) -> None:
        self.outputs, self.threshold, self._digest = find_task(card.task).outputs, threshold, digest
        self.table, self.overview = self.outputs.table(card), self.outputs.OVERVIEW
        self.options = sorted(set(further) - set(self.outputs.WRITERS))
        names = (self.outputs.OWN_WRITERS.get(n, n) for n in (*self.outputs.WRITERS, *self.options))
        self._writers = [_load(name, card.task) for name in names]
        self.needs_explanation = any(writer.NEEDS_EXPLANATION for writer in self._writers)
        if threshold is None and any(writer.NEEDS_THRESHOLD for writer in self._writers):
            raise RefusalError(NO_THRESHOLD)

    def write(self, folder: Path, case: OutputCase, prediction: Prediction) -> str:
        """Write a case's files below `folder`, and return its lines of the table."""
        for writer in self._writers:
            writer.write(folder, replace(case, model=self._digest), prediction)
        return self.outputs.rows(case, prediction)

    def build_overview(
        self, scans: Sequence[Mapping[str, Any]], digest: str = ""
    ) -> dict[str, bytes]:
        """Return the files about all scans by name, given the fields of each `ScanResult`.

        `digest` is that of their model, if it may be another.
        """
        files = self.outputs.build_overview(digest or self._digest, scans)
        return {name: text.encode() for name, text in files.items()}

    def files(self, case: OutputCase) -> dict[str, str]:
        """Return the case's files that are known before it is predicted, by their JSON key."""
        return {key: file for writer in self._writers for key, file in writer.files(case).items()}

    def locate(self, folder: Path) -> dict[str, Path]:
        """Return where the results of all cases together are, by their JSON key."""
        names = [*([self.table.name] if self.table else []), *self.overview]
        places = {Path(name).stem: folder / name for name in names if (folder / name).exists()}
        for writer in self._writers:
            places |= writer.locate(folder)
        return places


def _load(name: str, task: str) -> Writer:
    writer: Writer = load_plugin(WRITERS, name)()
    if task != writer.TASK:
        raise RefusalError(f"The writer {name} is for {writer.TASK}, not for {task}.")
    return writer

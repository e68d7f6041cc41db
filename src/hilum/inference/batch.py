"""The one loop that applies a model to many cases, for any task. It needs no torch."""

import gc
import hashlib
import json
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from hilum import __version__
from hilum.errors import RefusalError
from hilum.formats.writers import OutputCase
from hilum.inference.journal import CaseResult
from hilum.inference.output_folder import OutputFolder
from hilum.inference.read_ahead import ReadAhead
from hilum.inference.writing import (
    OutputWriter,
    ScanResult,
    describe_refusal,
    describe_result,
    identify,
)
from hilum.pipeline.failures import is_out_of_memory
from hilum.task import Prediction
from hilum.telemetry import log, log_progress

if TYPE_CHECKING:
    from hilum.dicomweb.sending import SendResult

# One kill may be the user's, or a power cut. A second during the same case is put down to it.
MOST_KILLS = 2
MORE_MEMORY = "run the command again with more memory"


@dataclass(frozen=True)
class BatchResult:
    scans: list[ScanResult]
    files: dict[str, Path]  # what was written for all scans together
    has_failures: bool = False  # a scan has no result for another cause than a refusal
    scan_files: Sequence[Sequence[str]] = ()  # each scan's own, as paths in the folder
    sent: "SendResult | None" = None


class CasePredictor(Protocol):
    digest: str  # of all that shapes the results

    def open_case(self, listed: OutputCase) -> AbstractContextManager[tuple[OutputCase, Any]]:
        """Yield the case with its local paths, and its prepared scan. Any thread may enter it."""

    def predict_case(
        self, listed: OutputCase, prepared: Any, explain: bool, threshold: float | None
    ) -> Prediction: ...


def run_batch(
    model: CasePredictor,
    writer: OutputWriter,
    items: list[OutputCase],
    out: Path,
    *,
    overwrite: bool,
) -> BatchResult:
    """Predict each case that is not finished yet. A case that fails holds up no other."""
    with OutputFolder.open(out, writer, overwrite=overwrite) as folder:
        batch = _Batch(model, writer, folder, out, items)
        batch.run()
    reports = [batch.reports[number] for number in range(len(items))]
    files = writer.locate(out) if any(report.accepted for report in reports) else {}
    return BatchResult(reports, files, bool(batch.failed), batch.scan_files)


class _Batch:
    def __init__(
        self,
        model: CasePredictor,
        writer: OutputWriter,
        folder: OutputFolder,
        out: Path,
        items: list[OutputCase],
    ) -> None:
        self._model, self._writer, self._items = model, writer, items
        self._folder, self._out = folder, out
        self.reports: dict[int, ScanResult] = {}  # by the item's number
        self.failed: set[int] = set()  # for another cause than a refusal
        self.scan_files: list[list[str]] = [[] for _ in items]
        self._reader = ReadAhead(
            lambda number: model.open_case(items[number]),
            lambda number: folder.working_on(self._work(items[number]), is_ahead=True),
        )

    def run(self) -> None:
        folder, items = self._folder, self._items
        folder.reserve_rows(self._key(item) for item in items)
        pending = [number for number in range(len(items)) if not self._settle(number)]
        if pending:
            folder.require_one_model(self._model.digest, set(map(self._key, items)))
        # A case that may be refused for a clash comes first, so that the user hears of it early.
        pending.sort(key=lambda n: not folder.holds(self._key(items[n]), self._files(items[n])))

        kills = {number: folder.kills(self._work(items[number])) for number in pending}
        suspects = [number for number in pending if 0 < kills[number] < MOST_KILLS]
        skipped = [number for number in pending if kills[number] >= MOST_KILLS]
        for number in suspects:
            log.warning(
                "an earlier command was killed during this scan, perhaps for lack of memory, "
                "so it comes last",
                scan=items[number].title,
            )
        for number in skipped:
            cause = "the command was killed twice during it, most likely for lack of memory"
            self._fail(number, f"{cause}; {MORE_MEMORY}")
        # After a kill, scans are taken one at a time: two may not fit, and one must get the blame.
        self._reader.is_on = not (suspects or skipped)
        others = [number for number in pending if not kills[number]]
        try:
            for number, following in zip_longest(others, others[1:]):
                self._attempt(number, following)
        finally:
            self._reader.stop()
        for number in suspects:
            folder.write_table()
            self._attempt(number)
        for number in skipped:  # the next command tries it once more
            folder.set_kills(self._work(items[number]), MOST_KILLS - 1)

    def _settle(self, number: int) -> bool:
        """Report a case that needs no work, as it is finished or refused, and tell if it is one."""
        item = self._items[number]
        try:
            if item.case.refusal:
                raise RefusalError(item.case.refusal)
            result = self._folder.find_finished(
                self._key(item), self._wanted(item), self._files(item)
            )
        except RefusalError as refusal:
            self._refuse(number, str(refusal))
            return True
        if result:
            self._accept(number, result)
        return result is not None

    def _attempt(self, number: int, following: int | None = None) -> None:
        fits = self._try(number, following)
        if not fits and self._reader.is_on:  # it may fit alone
            self._reader.stop()
            gc.collect()
            fits = self._try(number, None)
        if not fits:
            self._fail(number, f"there is not enough memory for it; {MORE_MEMORY}")
            gc.collect()  # the traceback's frames may still hold the case's arrays
        self._folder.write_table_if_due()
        log_progress(self._writer.outputs.ACTIVITY, len(self.reports), len(self._items))

    def _try(self, number: int, following: int | None) -> bool:
        """Give a case its result or its refusal, and tell whether there was memory for that."""
        try:
            with (
                self._folder.working_on(self._work(self._items[number])),
                self._reader.open(number, following) as opened,
            ):
                self._accept(number, self._predict(*opened))
        except RefusalError as refusal:
            self._refuse(number, str(refusal))
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            return False
        return True

    def _predict(self, item: OutputCase, prepared: object) -> CaseResult:
        writer, result = self._writer, self._wanted(item)
        prediction = self._model.predict_case(
            item, prepared, writer.needs_explanation, writer.threshold
        )

        def write(draft: Path) -> None:
            result.rows = writer.write(draft, item, prediction)
            result.report = describe_result(item, prediction)

        self._folder.publish(self._key(item), result, write)
        return result

    def _key(self, item: OutputCase) -> str:
        """Return what the folder knows a case's result by: its id in the table, or its file."""
        return item.id if self._writer.table else item.name

    def _files(self, item: OutputCase) -> list[str]:
        return list(self._writer.files(item).values())

    def _accept(self, number: int, result: CaseResult) -> None:
        item = self._items[number]
        files = {name: str(self._out / file) for name, file in self._writer.files(item).items()}
        fields = result.report | files | identify(item)
        self.reports[number] = ScanResult.model_validate(fields)
        self.scan_files[number] = sorted(result.files)

    def _refuse(self, number: int, reason: str) -> None:
        item = self._items[number]
        log.warning("no result", scan=item.title, reason=reason)
        fields = describe_refusal(item, reason)
        self._folder.note_refusal(self._key(item), fields)
        self.reports[number] = ScanResult.model_validate(fields | self._writer.outputs.NO_DETAILS)

    def _fail(self, number: int, reason: str) -> None:
        self.failed.add(number)
        self._refuse(number, reason)

    def _wanted(self, item: OutputCase) -> CaseResult:
        """Describe the result that is asked for. Another release may read the files otherwise."""
        files = [item.source.uri_for(key) for key in item.case.files]
        stamp = _digest(files, item.case.stamps, __version__)
        options, threshold = self._writer.options, self._writer.threshold
        return CaseResult(
            model=self._model.digest, stamp=stamp, options=options, threshold=threshold
        )

    def _work(self, item: OutputCase) -> str:
        return _digest(self._key(item), self._wanted(item).model_dump())


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]

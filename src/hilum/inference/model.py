"""A model that reads scans for itself, as `hilum.load_model` returns it."""

import fnmatch
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from threading import Lock
from typing import Generic, NamedTuple, TypeVar, cast

import SimpleITK as sitk

from hilum.datasets.discovery import fetch_case_files
from hilum.datasets.manifest import ScanRecord
from hilum.dicomweb.server import Server
from hilum.errors import RefusalError, list_few
from hilum.formats.writers import OutputCase
from hilum.imaging.drawn_mask import MaskInput
from hilum.imaging.io.in_memory import ScanInput
from hilum.imaging.privacy import redact_message
from hilum.inference.batch import BatchResult, run_batch
from hilum.inference.output_folder import list_written_files
from hilum.inference.predictor import Predictor
from hilum.inference.writing import OutputWriter
from hilum.memo import remembering
from hilum.models.card import NO_THRESHOLD, SEEN, make_seen_check
from hilum.settings import read_settings
from hilum.spec.prediction import DICOM_WRITER
from hilum.task import Prediction, Sample, find_task
from hilum.telemetry import log

Location = str | os.PathLike[str]  # a path or an s3:// URI

PredictionT = TypeVar("PredictionT", bound=Prediction, covariant=True)


class Prepared(NamedTuple):
    scan: object  # as it was read
    sample: Sample
    record: ScanRecord


class Model(Generic[PredictionT]):
    """A trained model with its own preprocessing. The type parameter is what it predicts."""

    def __init__(self, predictor: Predictor, digest: str) -> None:
        self.card, self.task, self.digest = predictor.card, predictor.card.task, digest
        self._predictor, self._has_seen = predictor, make_seen_check(self.card.members)
        self._preparer = find_task(self.task).data.prediction_preparer(self.card)
        self._lock = Lock()  # a network may keep state during a pass, as a classifier's hooks do

    def __repr__(self) -> str:
        return f"<hilum.Model for {self.task}, {self.digest[:12]}>"

    def predict(
        self,
        image: Location | sitk.Image,
        *,
        explain: bool = False,
        threshold: float | None = None,
        false_positives: float | None = None,
    ) -> PredictionT:
        """Predict on one scan, and write nothing.

        `image` is a file, a DICOM series' folder or a SimpleITK image. The result's type is the
        task's own: `Nodules`, `ClassPrediction` or `PredictedMask`. With `explain`, a classifier
        adds its heat maps. A detector takes another `threshold` than its own, or the one for so
        many `false_positives` per scan.
        """
        threshold = self.card.choose_threshold(threshold, false_positives)
        if isinstance(image, sitk.Image):
            try:
                return self._predict(self._prepare(image, None), explain, threshold)
            except RefusalError as refusal:
                raise RefusalError(f"The image is refused: {refusal}.") from None
        cases = find_task(self.task).outputs.list_inputs([os.fspath(image)], None, frozenset())
        if len(cases) > 1:
            raise RefusalError(
                f"{image} holds {len(cases)} scans: {list_few([case.id for case in cases])}. "
                "Give one of them, or call predict_to_folder."
            )
        try:
            with self.open_case(cases[0]) as (listed, prepared):
                return self.predict_case(listed, prepared, explain, threshold)
        except RefusalError as refusal:
            raise RefusalError(f"{cases[0].title} is refused: {refusal}.") from None

    def predict_to_folder(
        self,
        inputs: Location | Sequence[Location],
        out: Location,
        *,
        writers: Sequence[str] = (),
        overwrite: bool = False,
        threshold: float | None = None,
        false_positives: float | None = None,
        send: str | None = None,
    ) -> BatchResult:
        """Predict on every scan in `inputs` and add the results to `out`, as `hilum predict` does.

        A refused scan holds up no other, and is listed with its reason. `send` is a DICOMweb server
        to store the scans' DICOM results on. The result's `sent` says what became of each file.
        """
        server = None if send is None else Server.at(send)
        writers = [*writers, DICOM_WRITER] if server else writers
        given = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
        threshold = self.card.choose_threshold(threshold, false_positives)
        folder, writer = (
            Path(out).absolute(),
            OutputWriter(self.card, self.digest, writers, threshold),
        )
        if threshold is None and writer.outputs.MEASURES:
            log.warning("no findings are listed", detail=NO_THRESHOLD)
        with remembering():
            cases = writer.outputs.list_inputs(
                [os.fspath(one) for one in given], folder, list_written_files(folder)
            )
        done = run_batch(self, writer, cases, folder, overwrite=overwrite)
        if not server:
            return done

        from hilum.dicomweb.sending import send_files  # requests is slow to import

        names = [fnmatch.filter(files, f"{DICOM_WRITER}/*.dcm") for files in done.scan_files]
        sent = send_files(server, folder, [name for own in names for name in own])
        sent.fail_scans(
            scan.title
            for scan, own in zip(done.scans, names, strict=True)
            if scan.accepted and not own
        )
        return replace(done, sent=sent)

    @contextmanager
    def open_case(self, listed: OutputCase) -> Iterator[tuple[OutputCase, Prepared]]:
        """Read and prepare a scan that the task has listed, or raise RefusalError."""
        case = listed.case
        if case.refusal:
            raise RefusalError(case.refusal)
        with fetch_case_files(listed.source, case, read_settings().scratch) as paths:
            yield replace(listed, paths=paths), self._prepare(*case.image_and_mask(paths))

    def predict_case(
        self, listed: OutputCase, prepared: Prepared, explain: bool, threshold: float | None
    ) -> PredictionT:
        """Predict on what `open_case` yields, or raise RefusalError."""
        case, prediction = listed.case, self._predict(prepared, explain, threshold)
        prediction.notes[:] = [redact_message(n, case.private_words) for n in prediction.notes]
        if self._has_seen(case):
            prediction.notes.append(SEEN)
        return prediction

    def _prepare(self, image: ScanInput, mask: MaskInput | None) -> Prepared:
        try:
            scan = self._preparer.read(image)
            return Prepared(scan, *self._preparer.prepare(scan, mask))
        except (FileNotFoundError, PermissionError) as error:
            raise RefusalError(f"one of its files cannot be read: {error.strerror}") from None

    def _predict(self, prepared: Prepared, explain: bool, threshold: float | None) -> PredictionT:
        scan, sample, record = prepared
        with self._lock:
            prediction = self._predictor.predict(sample, explain)
        prediction.notes[:0] = self.card.describe_differences(record) + record.notes
        outputs = find_task(self.task).outputs
        return cast(PredictionT, outputs.measure(self.card, prediction, scan, record, threshold))

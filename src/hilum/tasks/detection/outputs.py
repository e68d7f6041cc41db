"""The scans that a detector is given, and the files that its results are written to."""

import math
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from hilum.datasets.case_redaction import redact_cases
from hilum.datasets.discovery import describe_ignored_files, find_scans, read_metadata_at
from hilum.datasets.layouts.unlabelled_images import add_stamps
from hilum.datasets.manifest import Case, Manifest, PredictionRecord, ScanRecord
from hilum.errors import RefusalError
from hilum.formats.findings import write_marks
from hilum.formats.result_table import ResultTable
from hilum.formats.writers import OutputCase
from hilum.imaging.geometry import Marks
from hilum.imaging.volume import Volume
from hilum.spec.detection import NO_MASK
from hilum.store import Store, open_store
from hilum.task import Outputs
from hilum.tasks.detection.card import DetectionCard
from hilum.tasks.detection.findings import overview
from hilum.tasks.detection.findings.measuring import measure_findings
from hilum.tasks.detection.findings.records import Reading
from hilum.tasks.detection.prediction import READING_FILE, Nodules
from hilum.telemetry import log

TABLE = ResultTable("detections.csv", header=write_marks({}), text_columns=1)


class DetectionOutputs(Outputs[DetectionCard, Nodules]):
    ACTIVITY = "searching"
    WRITERS = ("slicer-markups", "pictures")
    NO_DETAILS = {"marks": 0, "best_score": 0, "markups": None, "findings": None}
    OVERVIEW = overview.FILES
    MEASURES = True

    def list_inputs(
        self, inputs: Sequence[str], out: Path | None, results: Set[Path]
    ) -> list[OutputCase]:
        scans: dict[str, OutputCase] = {}
        for uri in inputs:
            source, cases = _list_scans(uri)
            for case in cases:
                if case.id in scans:
                    raise RefusalError(
                        f"{uri} and an earlier input both hold a scan with the id {case.id}. "
                        "Give the folder that holds them both instead."
                    )
                scans[case.id] = _output_case(source, case)
        return list(scans.values())

    def name_cases(self, manifest: Manifest) -> dict[str, OutputCase]:
        open_source = cache(open_store)
        return {
            scan: _output_case(open_source(manifest.get_source_uri(case)), case)
            for scan, case in manifest.cases.items()
        }

    def load_prediction(
        self, card: DetectionCard, record: PredictionRecord, folder: Path
    ) -> Nodules:
        file = folder / READING_FILE
        reading = Reading.model_validate_json(file.read_bytes()) if file.exists() else Reading()
        return Nodules(Marks.from_rows(record.saved["marks"]), record.notes, reading)

    def measure(
        self,
        card: DetectionCard,
        prediction: Nodules,
        scan: Volume,
        record: ScanRecord,
        threshold: float | None,
    ) -> Nodules:
        reaching = prediction.probabilities >= (math.inf if threshold is None else threshold)
        reading = Reading(
            threshold=threshold,
            findings=measure_findings(scan, prediction.marks[reaching]),
            differences=card.describe_differences(record),
            is_of_lungs=card.preprocessing.lung_mask != NO_MASK,
            study_date=scan.study_date,
            series=scan.description,
        )
        return replace(prediction, reading=reading)

    def build_overview(self, digest: str, scans: Sequence[Mapping[str, Any]]) -> dict[str, str]:
        return overview.build_overview(digest, scans)

    def table(self, card: DetectionCard) -> ResultTable:
        return TABLE

    def rows(self, case: OutputCase, prediction: Nodules) -> str:
        return write_marks({case.id: prediction.marks}).removeprefix(TABLE.header)


OUTPUTS = DetectionOutputs()


def _output_case(source: Store, case: Case) -> OutputCase:
    return OutputCase(case.id, case.title, overview.name_files(case.id), source, case)


def _list_scans(uri: str) -> tuple[Store, list[Case]]:
    source, files = read_metadata_at(uri)
    if not (cases := find_scans(source, files)):
        raise RefusalError(f"{uri} holds no DICOM, NIfTI, MetaImage or NRRD scan.")
    redact = redact_cases(source, cases, files)
    if others := describe_ignored_files(cases, files.keys()):
        log.warning("passed over", input=uri, detail=redact(others))
    return source, [add_stamps(source, case, files) for case in cases]

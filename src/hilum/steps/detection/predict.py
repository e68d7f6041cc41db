"""Applying a detection model to scans outside any run."""

from collections.abc import Sequence

from hilum.datasets.discovery import find_scans, local_files, other_files, survey_at
from hilum.datasets.manifest import Case
from hilum.errors import RefusalError
from hilum.imaging.geometry import Marks
from hilum.imaging.prepared import PreparedScan
from hilum.imaging.preprocessing import prepare
from hilum.imaging.reading import read_ct
from hilum.models.bundle import Bundle, Card
from hilum.models.cards.detection import DetectionCard
from hilum.settings import read_settings
from hilum.spec.resources import Resources
from hilum.steps.detection.answer import searcher_of
from hilum.steps.detection.collect import write_detections, write_markups
from hilum.steps.predict import Predicted, Prediction, Request
from hilum.store import Store
from hilum.telemetry import log, progress
from hilum.training.devices import require_device


class Search(Prediction):
    marks: int = 0
    best_score: float = 0
    markups: str | None = None


def scans_in(inputs: Sequence[str]) -> list[tuple[Store, Case]]:
    scans: dict[str, tuple[Store, Case]] = {}
    for uri in inputs:
        source, cases = _scans_at(uri)
        if not cases:
            raise RefusalError(f"{uri} holds no DICOM, NIfTI, MetaImage or NRRD scan.")
        for case in cases:
            if case.id in scans:
                raise RefusalError(
                    f"{uri} and an earlier input both hold a scan with the id {case.id}. "
                    "Give the folder that holds them both instead."
                )
            scans[case.id] = source, case
    return list(scans.values())


def _scans_at(uri: str) -> tuple[Store, list[Case]]:
    source, files = survey_at(uri)
    cases = find_scans(source, files)
    if others := other_files(cases, files.keys()):
        log.warning("passed over", input=uri, detail=others)
    return source, cases


def predict(model: Bundle[Card], request: Request) -> Predicted:
    card, scans = model.of(DetectionCard).card, scans_in(request.inputs)
    search = searcher_of(model, require_device(request.device), Resources())
    found: dict[str, Marks] = {}
    predictions: list[Prediction] = []
    for source, case in scans:
        prediction = Search(id=case.id, title=case.title)
        try:
            scan, notes = _prepared(source, case, card)
            answer = search(scan)
        except RefusalError as refusal:
            prediction.accepted, prediction.reason = False, str(refusal)
        else:
            marks = found[case.id] = Marks.from_rows(answer.marks)
            prediction.markups = str(write_markups(request.out, case.id, marks))
            prediction.marks, prediction.best_score = len(marks), marks.probabilities.max(initial=0)
            prediction.result, prediction.notes = answer.result, notes + answer.notes
        predictions.append(prediction)
        progress("searching", len(predictions), len(scans))
    files = {"detections": write_detections(request.out, found)} if found else {}
    return Predicted(predictions, files)


def _prepared(source: Store, case: Case, card: DetectionCard) -> tuple[PreparedScan, list[str]]:
    if case.refusal:
        raise RefusalError(case.refusal)
    with local_files(source, case, read_settings().scratch) as paths:
        image, notes = read_ct(paths)
    scan, more_notes = prepare(image, card.preprocessing)
    if any(member.has_seen(case.id, case.patient) for member in card.members):
        notes.append("The model has seen this scan's id or patient in training or validation.")
    return scan, notes + more_notes

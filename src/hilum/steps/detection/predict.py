"""Applying a detection model to scans outside any run."""

from collections.abc import Sequence
from urllib.parse import quote

from hilum.datasets.discovery import find_scans, local_files, other_files, survey_at
from hilum.datasets.findings import write_marks
from hilum.datasets.manifest import Case
from hilum.errors import RefusalError
from hilum.imaging.geometry import Marks
from hilum.imaging.prepared import PreparedScan
from hilum.imaging.preprocessing import prepare
from hilum.imaging.reading import read_ct
from hilum.imaging.search_region import narrowed
from hilum.imaging.stacks import Masker
from hilum.models.bundle import Bundle, Card
from hilum.models.cards.detection import DetectionCard
from hilum.models.cards.segmentation import unpacked
from hilum.models.detection import find_nodules, networks_of
from hilum.models.segmentation import masker_of
from hilum.report.markups import slicer_markups
from hilum.settings import read_settings
from hilum.spec.resources import Resources
from hilum.steps.predict import Predicted, Prediction, Request
from hilum.store import Store
from hilum.telemetry import log, progress
from hilum.training.devices import require_device

DETECTIONS_FILE = "detections.csv"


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
    bundle, lungs = unpacked(model.of(DetectionCard))
    scans, out, device = scans_in(request.inputs), request.out, require_device(request.device)
    networks, masker = networks_of(bundle, device), masker_of(lungs, device) if lungs else None
    found: dict[str, Marks] = {}
    predictions: list[Prediction] = []
    for source, case in scans:
        prediction = Search(id=case.id, title=case.title)
        try:
            scan, prediction.notes = _prepared(source, case, bundle.card, masker)
        except RefusalError as refusal:
            prediction.accepted, prediction.reason = False, str(refusal)
        else:
            marks = found[case.id] = find_nodules(networks, scan, Resources().tile_megavoxels)
            markups = out / f"{quote(case.id, safe=' ')}.mrk.json"
            out.mkdir(parents=True, exist_ok=True)
            markups.write_text(slicer_markups(marks))
            prediction.marks, prediction.markups = len(marks), str(markups)
            prediction.best_score = marks.probabilities.max(initial=0)
            prediction.result = f"{len(marks)} marks, the best at {prediction.best_score:.3f}"
        predictions.append(prediction)
        progress("searching", len(predictions), len(scans))
    if found:
        (out / DETECTIONS_FILE).write_text(write_marks(found), encoding="utf-8")
    return Predicted(predictions, {"detections": out / DETECTIONS_FILE} if found else {})


def _prepared(
    source: Store, case: Case, card: DetectionCard, masker: Masker | None
) -> tuple[PreparedScan, list[str]]:
    if case.refusal:
        raise RefusalError(case.refusal)
    with local_files(source, case, read_settings().scratch) as paths:
        image, notes = read_ct(paths)
    scan, more_notes = prepare(image, card.preprocessing)
    if masker:
        scan, more_notes = narrowed(scan, masker, card.preprocessing)
    if any(member.has_seen(case.id, case.patient) for member in card.members):
        notes.append("The model has seen this scan's id or patient in training or validation.")
    return scan, notes + more_notes

"""The preprocess step of a detection run."""

from functools import partial
from pathlib import Path

from hilum.datasets.manifest import Case, ScanRecord
from hilum.imaging.prepared import REGION_FILES, Region
from hilum.imaging.preprocessing import prepare
from hilum.imaging.reading import read_ct
from hilum.imaging.resampling import world_bounds
from hilum.spec.detection import Detection, Preprocessing
from hilum.steps.context import Context
from hilum.steps.preprocess import prepare_share, publish_records


def preprocess(context: Context) -> None:
    settings = context.spec.block(Detection).preprocessing
    records = prepare_share(
        context, lambda case: (settings, case.fingerprint), partial(_prepare, settings)
    )
    if records:
        for scan, record in records.items():
            if not record.refusal:
                _check_against_labels(context, context.manifest.cases[scan], record)
        publish_records(context, records)


def _prepare(settings: Preprocessing, _: Case, paths: list[Path], folder: Path) -> ScanRecord:
    image, notes = read_ct(paths)
    scan, more_notes = prepare(image, settings)
    scan.save(folder)
    low_mm, high_mm = world_bounds(image)
    return ScanRecord(
        size=image.GetSize(),
        spacing_mm=image.GetSpacing(),
        bounds_mm=[low_mm.tolist(), high_mm.tolist()],
        notes=notes + more_notes,
    )


def _check_against_labels(context: Context, case: Case, record: ScanRecord) -> None:
    """The voxels are cached whatever the labels, so this is done anew for each set of them."""
    centres_mm, (low_mm, high_mm) = case.findings.nodules.centres_mm, record.bounds_mm
    if len(outside := centres_mm[((centres_mm < low_mm) | (centres_mm > high_mm)).any(axis=1)]):
        record.refusal = (
            f"its nodule at {outside[0].round(1).tolist()} lies outside it; "
            "coordinates must be world millimetres in LPS, not voxels or RAS"
        )
        return
    files = context.results[record.key].files
    region = Region.open(files.fetch(context.store, context.scratch, *REGION_FILES))
    if unsearched := int((~region.contains(centres_mm)).sum()):
        record.notes.append(f"{unsearched} of its nodules lie outside the search region.")

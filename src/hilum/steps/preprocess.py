"""The preprocess step. Each scan is cached by itself, and the last shard to end lists them all."""

from pathlib import Path
from tempfile import TemporaryDirectory

from hilum.datasets.discovery import local_files
from hilum.datasets.manifest import RECORDS, RECORDS_FILE, Case, ScanRecord
from hilum.errors import HilumError, RefusalError
from hilum.imaging.prepared import REGION_FILES, Region
from hilum.imaging.preprocessing import prepare
from hilum.imaging.reading import read_ct
from hilum.imaging.resampling import world_bounds
from hilum.pipeline.step import step_key
from hilum.pipeline.summaries import PreprocessSummary
from hilum.steps.context import Context
from hilum.steps.index import describe_refusals
from hilum.store import Store, open_store
from hilum.telemetry import log, progress


def preprocess(context: Context) -> None:
    source = open_store(context.manifest.source)
    cases = list(context.manifest.cases.values())
    keys = {
        case.id: step_key("prepare", context.spec.detection.preprocessing, case.fingerprint)
        for case in cases
        if not case.refusal
    }
    mine = list(keys)[context.shard :: context.step.shards]
    for done, scan in enumerate(mine, 1):
        if not context.results.find(keys[scan]):
            _prepare(context, source, context.manifest.cases[scan], keys[scan])
        progress(f"shard {context.shard + 1} of {context.step.shards}", done, len(mine))

    # Each shard looks only after its own writes, so the last one cannot miss any.
    if all(context.results.find(key) for key in keys.values()):
        records = {case.id: _record(context, case, keys.get(case.id)) for case in cases}
        (context.output / RECORDS_FILE).write_bytes(RECORDS.dump_json(records))
        checked = [case.model_copy(update={"refusal": records[case.id].refusal}) for case in cases]
        refused = sum(1 for case in checked if case.refusal)
        context.publish(
            PreprocessSummary(
                accepted=len(cases) - refused, refused=refused, refusal=describe_refusals(checked)
            )
        )


def _prepare(context: Context, source: Store, case: Case, key: str) -> None:
    with TemporaryDirectory(dir=context.scratch) as folder:
        record = _prepare_into(Path(folder), context, source, case)
        # Otherwise new voxels would be cached under the old ones' fingerprint.
        if [source.entry(file).stamp for file in case.files] != case.stamps:
            raise HilumError(f"{case.title} changed after it was indexed. Start the run again.")
        context.results.publish(key, record, context.results.upload(key, Path(folder)))
    log.info("prepared", scan=case.id, refusal=record.refusal)


def _prepare_into(folder: Path, context: Context, source: Store, case: Case) -> ScanRecord:
    with local_files(source, case, context.scratch) as paths:
        try:
            image, notes = read_ct(paths)
        except RefusalError as refusal:
            return ScanRecord(refusal=str(refusal))
    scan, more_notes = prepare(image, context.spec.detection.preprocessing)
    scan.save(folder)
    low_mm, high_mm = world_bounds(image)
    return ScanRecord(
        size=image.GetSize(),
        spacing_mm=image.GetSpacing(),
        bounds_mm=[low_mm.tolist(), high_mm.tolist()],
        notes=notes + more_notes,
    )


def _record(context: Context, case: Case, key: str | None) -> ScanRecord:
    """The cached facts of the scan's voxels, checked against this run's labels."""
    if key is None:
        return ScanRecord(refusal=case.refusal)
    result = context.results[key]
    record = ScanRecord.model_validate(result.summary)
    if record.refusal:
        return record
    record.key, centres_mm = key, case.findings.nodules.centres_mm

    low_mm, high_mm = record.bounds_mm
    if len(outside := centres_mm[((centres_mm < low_mm) | (centres_mm > high_mm)).any(axis=1)]):
        record.refusal = (
            f"its nodule at {outside[0].round(1).tolist()} lies outside it; "
            "coordinates must be world millimetres in LPS, not voxels or RAS"
        )
        return record
    region = Region.open(result.files.fetch(context.store, context.scratch, *REGION_FILES))
    if unsearched := int((~region.contains(centres_mm)).sum()):
        record.notes.append(f"{unsearched} of its nodules lie outside the search region.")
    return record

"""The preprocess step of a classification run."""

import hashlib
from collections import Counter
from functools import partial
from pathlib import Path

from hilum.datasets.manifest import Case, ScanRecord
from hilum.imaging.slicing import make_slices
from hilum.spec.classification import Classification, Slicing
from hilum.steps.context import Context
from hilum.steps.preprocess import prepare_share, publish_records


def preprocess(context: Context) -> None:
    settings = context.spec.block(Classification).preprocessing
    records = prepare_share(
        context, lambda case: (settings, case.fingerprint), partial(_prepare, settings)
    )
    if records:
        _refuse_odd_channels([record for record in records.values() if not record.refusal])
        publish_records(context, records)


def _prepare(settings: Slicing, case: Case, paths: list[Path], folder: Path) -> ScanRecord:
    names, slices = make_slices(paths, paths[-1] if case.mask else None, settings)
    slices.save(folder)
    count, channels, *sides = slices.pixels.shape
    # Grey is the same image whether or not it lies among colour ones.
    distinct = [image[:1] if (image == image[0]).all() else image for image in slices.pixels]
    digests = [hashlib.sha256(image.tobytes()).hexdigest()[:20] for image in distinct]
    return ScanRecord(
        size=[*sides, count], channels=channels, slices=dict(zip(names, digests, strict=True))
    )


def _refuse_odd_channels(records: list[ScanRecord]) -> None:
    """Grey can stand beside any number of channels, but two other numbers cannot be matched."""
    several = [record for record in records if record.channels > 1]
    for usual, _ in Counter(record.channels for record in several).most_common(1):
        for record in (record for record in several if record.channels != usual):
            record.refusal = f"it has {record.channels} channels and most have {usual}; remove it"

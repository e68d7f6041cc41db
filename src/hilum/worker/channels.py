"""Checking that all of a run's images have a number of channels that one network can take."""

from collections import Counter
from collections.abc import Iterable

from hilum.datasets.manifest import ScanRecord
from hilum.errors import RefusalError, pluralise
from hilum.worker.context import Context


def refuse_odd_channels(records: Iterable[ScanRecord]) -> None:
    """Refuse images with an unusual number of channels. Greyscale fits beside any number."""
    several = [record for record in records if record.channels > 1 and not record.refusal]
    for usual, _ in Counter(record.channels for record in several).most_common(1):
        for record in (record for record in several if record.channels != usual):
            record.refusal = f"it has {record.channels} channels and most have {usual}; remove it"


def count_channels(context: Context) -> int:
    return max(record.channels for record in context.records.values() if not record.refusal)


def require_channels(context: Context, needed: int) -> None:
    if (present := count_channels(context)) != needed:
        channels = pluralise(needed, "channel")
        raise RefusalError(f"startFrom takes {channels}, and the data has {present}.")

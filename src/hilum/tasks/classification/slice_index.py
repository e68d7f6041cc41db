"""The slices of a run's scans, their copies across sets, and the files that steps keep on them."""

from collections.abc import Iterator
from typing import NamedTuple

from hilum.datasets.manifest import Case, Fold
from hilum.imaging.io.image_names import is_image
from hilum.worker.context import Context

PROBABILITIES_FILE = "probabilities.npy"  # of a fold's accepted test slices
EXPLANATION_FILE, HEAT_FILE = "explanation.json", "heat.npz"
FEWEST_PICTURES_OF_A_SCAN = 20  # a folder with fewer is taken for slices that someone picked


class SliceRef(NamedTuple):
    case: Case
    number: int
    name: str  # a path in the source, with the slice's number if that is a volume
    digest: str  # empty if the case is refused


def name_slice(case: Case, name: str) -> str | None:
    """Return a slice's name for a caption, unless it is the whole case."""
    return None if slice_path(case, name) == case.id else name


def slice_path(case: Case, name: str) -> str:
    if not is_image(case.files[0]):
        return f"{case.id}#{name}"
    return case.id if is_image(case.id) else f"{case.id}/{name}"


def are_labels_by_scan(context: Context) -> bool:
    """Tell whether most cases are whole scans, in which few slices may show the class."""

    def is_whole(case: Case) -> bool:
        count = len(context.records[case.id].slices)
        return count >= (FEWEST_PICTURES_OF_A_SCAN if is_image(case.files[0]) else 2)

    cases = [c for c in context.manifest.cases.values() if not context.records[c.id].refusal]
    return 2 * sum(map(is_whole, cases)) >= len(cases)


def list_slices(context: Context, scans: list[str]) -> list[SliceRef]:
    """List the slices of those of `scans` that were accepted."""
    cases = [context.manifest.cases[s] for s in scans if not context.records[s].refusal]
    return [
        SliceRef(case, number, slice_path(case, name), digest)
        for case in cases
        for number, (name, digest) in enumerate(context.records[case.id].slices.items())
    ]


def drop_duplicate_slices(context: Context, fold: Fold) -> tuple[list[SliceRef], list[SliceRef]]:
    """Return the training and validation slices, without duplicates of those in a later set."""
    copies = {copy.name for copy, _ in find_duplicate_slices(context, fold)}
    training, validation = (list_slices(context, part) for part in (fold.training, fold.validation))
    return (
        [one for one in training if one.name not in copies],
        [one for one in validation if one.name not in copies],
    )


def find_duplicate_slices(context: Context, fold: Fold) -> Iterator[tuple[SliceRef, SliceRef]]:
    """Yield each slice with its duplicate in a later set: training, validation, then test."""
    later = {one.digest: one for one in list_slices(context, fold.test)}
    for part in (fold.validation, fold.training):
        slices = list_slices(context, part)
        yield from ((one, later[one.digest]) for one in slices if one.digest in later)
        later = {one.digest: one for one in slices} | later

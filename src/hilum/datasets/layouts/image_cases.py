"""Grouping files into what a classifier sees as one case: an image, a stack or a volume."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from hilum.datasets.discovery import FileMetadata, find_scans, list_visible_entries, read_metadata
from hilum.datasets.manifest import Case
from hilum.imaging.diffusion import GRADIENT_SUFFIXES, lacks_directions, parse_map_name
from hilum.imaging.io.files import scan_suffix
from hilum.imaging.io.images import is_image
from hilum.store import Entry, Store

MAPS = "maps"  # stands for FA, MD, AD and RD in the id of a set of them
MASK_NAME = re.compile(
    r"(masks?|(^|[\W_])(seg|segmentation|roi))([\W_]|$)|/lesions?\.\w", re.IGNORECASE
)


def read_image_metadata(
    source: Store, known: dict[str, FileMetadata], entries: Sequence[Entry] | None = None
) -> dict[str, FileMetadata]:
    """Return what `read_metadata` does, without looking for DICOM headers in pictures."""
    entries = list_visible_entries(source) if entries is None else entries
    pictures = {e.key: FileMetadata(stamp=e.stamp) for e in entries if is_image(e.key)}
    current = {key: metadata for key, metadata in known.items() if key in pictures}
    pictures |= {key: f for key, f in current.items() if f.stamp == pictures[key].stamp}
    return read_metadata(source, entries, known | pictures)


def build_picture_case(name: str, keys: Iterable[str]) -> Case:
    return Case(id=name, patient=name, files=sorted(keys))


def find_volume_cases(source: Store, files: dict[str, FileMetadata]) -> list[Case]:
    """Return cases for scans, diffusion series with their gradients, and sets of diffusion maps."""
    gradients = {key.lower(): key for key in files if key.lower().endswith(GRADIENT_SUFFIXES)}
    cases: dict[str, Case] = {}
    for case in find_scans(
        source, {k: metadata for k, metadata in files.items() if not is_image(k)}
    ):
        first, case.subset = case.files[0], None
        if suffix := scan_suffix(first):
            stem = first[: -len(suffix)]
            case.files += _find_gradient_files(stem, gradients)
            map_name = None if len(case.files) > 2 else parse_map_name(PurePosixPath(first).name)
            case.id = case.patient = f"{stem[: -len(map_name)]}{MAPS}" if map_name else first
        if (earlier := cases.setdefault(case.id, case)) is not case:
            earlier.files += case.files
            earlier.refusal = earlier.refusal or case.refusal
    _detach_unusable_gradients(source, cases.values())
    return list(cases.values())


def is_diffusion_series(case: Case) -> bool:
    return case.files[-1].lower().endswith(GRADIENT_SUFFIXES)


def _detach_unusable_gradients(source: Store, cases: Iterable[Case]) -> None:
    """Take a trace or an unweighted series for a plain volume, if a real series lies beside it."""
    folders = defaultdict(list)
    for case in cases:
        if is_diffusion_series(case) and len(case.files) == 3:
            folders[PurePosixPath(case.files[0]).parent].append(case)
    for series in (series for series in folders.values() if len(series) > 1):
        gradients = ([source.read(key, 1 << 20) for key in case.files[1:]] for case in series)
        plain = [c for c, own in zip(series, gradients, strict=True) if lacks_directions(*own)]
        # A patient has one or two. More are of several patients, and none of those may vanish.
        if 1 <= len(series) - len(plain) <= 2:
            for case in plain:
                del case.files[1:]


def drop_auxiliary_files(volumes: list[Case]) -> list[Case]:
    """Drop the masks and derived maps that lie beside diffusion data in the same folder."""

    def rank(case: Case) -> int:
        if is_diffusion_series(case):
            return 2
        is_map_set = case.id.endswith(MAPS) and len(case.files) > 1
        return 1 if is_map_set else 0

    best: dict[PurePosixPath, int] = defaultdict(int)
    for case in volumes:
        folder = PurePosixPath(case.files[0]).parent
        best[folder] = max(best[folder], rank(case))
    return [case for case in volumes if rank(case) == best[PurePosixPath(case.files[0]).parent]]


def _find_gradient_files(stem: str, gradients: dict[str, str]) -> list[str]:
    """Find dwi.bval and dwi.bvec as dcm2niix names them, or else FSL's bvals and bvecs."""
    folder = PurePosixPath(stem.lower()).parent
    for pattern in (f"{stem.lower()}.{{}}", f"{stem.lower()}.{{}}s", str(folder / "{}s")):
        names = [pattern.replace("{}", kind) for kind in ("bval", "bvec")]
        if found := [gradients[name] for name in names if name in gradients]:
            is_series = pattern.startswith(stem.lower()) or stem.lower().endswith(("data", "dwi"))
            return found if is_series else []
    return []


def group_by_folder(keys: Iterable[str]) -> dict[str, list[str]]:
    folders = defaultdict(list)
    for key in keys:
        folders[str(PurePosixPath(key).parent)].append(key)
    return folders

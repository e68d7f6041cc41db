"""Finding the scans among a source's files, from their names and headers alone."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from pydantic import BaseModel

from hilum.datasets.manifest import Case
from hilum.errors import RefusalError, some
from hilum.imaging.dicom import Header, read_header
from hilum.imaging.files import data_file_name, scan_suffix
from hilum.store import Entry, Store
from hilum.telemetry import progress

HEADER_BYTES = 1 << 20
PARALLEL_READS = 8
FILES_PER_REPORT = 1000
# LUNA16's lung masks have the names of its scans, and macOS adds a folder to archives.
FOREIGN_FOLDERS = {"seg-lungs-luna16", "__macosx"}


class FileFacts(BaseModel):
    """What is known of a file for as long as its stamp stays the same."""

    stamp: str
    header: Header | None = None
    fingerprint: str | None = None


def visible_entries(source: Store) -> list[Entry]:
    return [e for e in source.entries() if not FOREIGN_FOLDERS & set(e.key.lower().split("/"))]


def survey(
    source: Store, entries: Sequence[Entry], known: dict[str, FileFacts]
) -> dict[str, FileFacts]:
    """Facts for each of `entries`, reading only the files that `known` is out of date on."""

    def look(entry: Entry) -> FileFacts:
        if entry.key in known and known[entry.key].stamp == entry.stamp:
            return known[entry.key]
        if scan_suffix(entry.key) or _is_data_file(entry.key):
            return FileFacts(stamp=entry.stamp)
        header = read_header(entry.key, source.read(entry.key, HEADER_BYTES))
        return FileFacts(stamp=entry.stamp, header=header)

    files = {}
    with ThreadPoolExecutor(PARALLEL_READS) as pool:
        for entry, facts in zip(entries, pool.map(look, entries), strict=True):
            files[entry.key] = facts
            if len(files) % FILES_PER_REPORT == 0 or len(files) == len(entries):
                progress("reading headers", len(files), len(entries))
    return files


def find_scans(source: Store, files: dict[str, FileFacts]) -> list[Case]:
    """One case for each scan file and each DICOM series, refused ones too, in order of id."""
    cases = [_file_case(source, key) for key in files if scan_suffix(key)]
    claimed = {key for case in cases for key in case.files}
    for key in files:
        if _is_data_file(key) and key not in claimed and _subset_of(key) is not None:
            header = str(PurePosixPath(key).with_suffix(".mhd"))
            if header not in files:
                cases.append(_case(PurePosixPath(key).stem, [key], "its .mhd header is missing"))

    # patient1/ct.nii and patient2/ct.nii are told apart by their folders.
    uses = Counter(case.id for case in cases)
    for case in cases:
        if uses[case.id] > 1:
            case.id = case.patient = str(PurePosixPath(case.files[0]).parent / case.id)
    cases += _series_cases(files)

    distinct: dict[str, Case] = {}
    for case in cases:
        if (first := distinct.setdefault(case.id, case)) is not case:
            first.refusal = f"{case.files[0]} has the same id; remove or rename one of them"
    return sorted(distinct.values(), key=lambda case: case.id)


def other_files(cases: Iterable[Case], keys: Set[str]) -> str | None:
    """A sentence on the files that are passed over."""
    others = sorted(keys - {key for case in cases for key in case.files})
    return (
        f"{len(others)} other files are not part of any scan: {some(others)}." if others else None
    )


@contextmanager
def local_files(source: Store, case: Case, scratch: Path | None) -> Iterator[list[Path]]:
    with TemporaryDirectory(dir=scratch) as copies:
        root = source.fetch(case.files, Path(copies))
        yield [root / key for key in case.files]


def _file_case(source: Store, key: str) -> Case:
    path, suffix = PurePosixPath(key), scan_suffix(key) or ""
    case = _case(path.name[: -len(suffix)], [key])
    if suffix in (".mhd", ".mha"):
        try:
            if name := data_file_name(source.read(key, HEADER_BYTES)):
                case.files.append(source.entry(str(path.with_name(name))).key)
        except RefusalError as refusal:
            case.refusal = str(refusal)
        except FileNotFoundError:
            case.refusal = "the data file that its header names is missing; copy both files"
    return case


def _series_cases(files: dict[str, FileFacts]) -> list[Case]:
    series: dict[str, Case] = {}
    for key, facts in files.items():
        if facts.header and facts.header.role == "damaged":
            series[key] = _case(
                key, [key], "it is a damaged DICOM file; copy it again or remove it"
            )
        elif facts.header and facts.header.role == "slice":
            if facts.header.series in series:
                series[facts.header.series].files.append(key)
            else:
                series[facts.header.series] = _case(facts.header.series, [key])
                series[facts.header.series].patient = facts.header.patient
    return list(series.values())


def _case(scan: str, files: list[str], refusal: str | None = None) -> Case:
    return Case(id=scan, patient=scan, subset=_subset_of(files[0]), files=files, refusal=refusal)


def _subset_of(key: str) -> int | None:
    found = re.search(r"(?:^|/)subset(\d+)/", key, re.IGNORECASE)
    return int(found[1]) if found else None


def _is_data_file(key: str) -> bool:
    return key.lower().endswith((".raw", ".zraw"))

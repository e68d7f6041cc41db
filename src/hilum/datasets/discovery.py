"""Finding the scans among a source's files, from their names and headers alone."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from pydantic import BaseModel, JsonValue

from hilum.datasets.dicom.series import find_keys_needing_pixels, sort_into_series
from hilum.datasets.manifest import Case
from hilum.datasets.reachable import list_reachable_entries
from hilum.datasets.redaction import redact_case_errors, redact_source_errors
from hilum.errors import RefusalError, list_few, pluralise
from hilum.imaging.io.dicom.headers import HEADER_VERSION, Header, read_header, read_header_alone
from hilum.imaging.io.dicom.quiet import quiet_pydicom
from hilum.imaging.io.files import MISSING_DATA_FILE, TEXT_HEADER_SUFFIXES, scan_suffix
from hilum.imaging.io.images import is_image
from hilum.imaging.io.limits import HEADER_BYTES
from hilum.imaging.io.text_headers import read_text_header
from hilum.imaging.privacy import WORD, redact_path
from hilum.store import Entry, Store, open_parent, open_store
from hilum.telemetry import log_progress

MOST_FILES = 3_000_000
PARALLEL_READS = 8
FILES_PER_REPORT = 1000
USUAL_HEADER_BYTES = 8 << 10
# LUNA16's lung masks have the names of its scans, and macOS adds a folder to archives.
FOREIGN_FOLDERS = {"seg-lungs-luna16", "__macosx"}
UNFINISHED_IMPORT = "hilum-import-unfinished-"  # the prefix of an in-progress marker's name
MARKER_PATTERN = re.compile(rf"(^|/){UNFINISHED_IMPORT}[0-9a-f]+\.json$")
NOT_UTF8 = re.compile("[\udc80-\udcff]")  # how Python keeps such bytes of a name


class FileMetadata(BaseModel):
    """What is known of a file. It is valid until the file's stamp changes."""

    stamp: str
    header: Header | None = None
    header_version: int = 1
    fingerprint: str | None = None
    data_file: str | None = None  # that a MetaImage or NRRD header names; empty if it names none
    parsed: dict[str, JsonValue] | None = None  # what annotation readers made of it, by parser

    def is_current_for(self, entry: Entry) -> bool:
        is_outdated = self.header is not None and self.header_version != HEADER_VERSION
        return self.stamp == entry.stamp and not is_outdated


def is_import_marker(key: str) -> bool:
    return bool(MARKER_PATTERN.search(key))


def list_visible_entries(
    source: Store, foreign: Set[str] = FOREIGN_FOLDERS, *, with_folders: bool = True
) -> list[Entry]:
    """List a source's files outside the `foreign` folders, and refuse an incomplete source."""

    def is_wanted(key: str) -> bool:
        return not foreign & set(key.lower().split("/")) and (with_folders or "/" not in key)

    entries = list(islice(list_reachable_entries(source, is_wanted), MOST_FILES + 1))
    if len(entries) > MOST_FILES:
        raise RefusalError(
            f"{source.uri} is over the limit of {MOST_FILES:,} files. Give a folder within it."
        )
    if markers := [entry.key for entry in entries if is_import_marker(entry.key)]:
        raise RefusalError(
            f"An import to {source.uri} has not finished, so scans may lack slices. Wait for it, "
            "or run it again. To abandon it, delete each folder's marker file, such as "
            f"{source.uri_for(markers[0])}, and the files that the marker lists."
        )
    entries = [entry for entry in entries if is_wanted(entry.key)]
    if any(NOT_UTF8.search(entry.key) for entry in entries):
        raise RefusalError(
            f"{source.uri} has files or folders whose names are not UTF-8, as from an old archive. "
            "Rename them, for instance with convmv."
        )
    return entries


def read_metadata_at(uri: str) -> tuple[Store, dict[str, FileMetadata]]:
    """Open a folder or a single file, and return its store and its files' metadata."""
    source = open_store(uri)
    with redact_source_errors(source):
        try:
            if not (entries := list_visible_entries(source)):
                source, key = open_parent(uri)
                entries = [source.entry(key)]
            return source, read_metadata(source, entries, {})
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
            raise RefusalError(f"{uri} does not exist or is empty.") from None


def read_metadata(
    source: Store, entries: Sequence[Entry], known: dict[str, FileMetadata]
) -> dict[str, FileMetadata]:
    """Return the metadata of `entries`, reading only the files that are new or changed."""

    def read_one(entry: Entry) -> FileMetadata:
        is_known = entry.key in known and known[entry.key].is_current_for(entry)
        metadata = known[entry.key] if is_known else FileMetadata(stamp=entry.stamp)
        suffix = scan_suffix(entry.key) or ""
        if suffix in TEXT_HEADER_SUFFIXES and metadata.data_file is None:
            start, sha256 = source.peek(entry, HEADER_BYTES)
            metadata.fingerprint = sha256 or metadata.fingerprint
            with suppress(RefusalError):  # `build_file_case` gives it to the scan
                metadata.data_file = read_text_header(suffix, start).data_file or ""
        if is_known or suffix or _is_data_file(entry.key):
            return metadata
        start, sha256 = source.peek(entry, USUAL_HEADER_BYTES)
        parse = read_header if len(start) < USUAL_HEADER_BYTES else read_header_alone
        try:
            return _build_metadata(entry, parse(entry.key, start), sha256)
        except EOFError:
            return read_with_pixels(entry)

    def read_with_pixels(entry: Entry) -> FileMetadata:
        start, sha256 = source.peek(entry, HEADER_BYTES)
        return _build_metadata(entry, read_header(entry.key, start), sha256)

    files = _read_each("reading headers", read_one, entries)
    unclear = find_keys_needing_pixels({key: f.header for key, f in files.items() if f.header})
    again = [Entry(key, files[key].stamp) for key in unclear]
    return files | _read_each("comparing slices", read_with_pixels, again)


def _build_metadata(entry: Entry, header: Header | None, sha256: str | None) -> FileMetadata:
    return FileMetadata(
        stamp=entry.stamp, header=header, header_version=HEADER_VERSION, fingerprint=sha256
    )


def _read_each(
    activity: str, read: Callable[[Entry], FileMetadata], entries: Sequence[Entry]
) -> dict[str, FileMetadata]:
    files: dict[str, FileMetadata] = {}
    with ThreadPoolExecutor(PARALLEL_READS) as pool, quiet_pydicom():
        for start in range(0, len(entries), FILES_PER_REPORT):
            batch = entries[start : start + FILES_PER_REPORT]
            files |= dict(zip((entry.key for entry in batch), pool.map(read, batch), strict=True))
            log_progress(activity, len(files), len(entries))
    return files


def find_scans(source: Store, files: dict[str, FileMetadata]) -> list[Case]:
    """Return a case for each scan file and DICOM series, refused ones too, sorted by id."""
    cases = [build_file_case(source, key, files) for key in files if scan_suffix(key)]
    claimed = {key for case in cases for key in case.files}
    for key in files:
        if _is_data_file(key) and key not in claimed and _parse_subset(key) is not None:
            header = str(PurePosixPath(key).with_suffix(".mhd"))
            if header not in files and f"{header[:-4]}.nhdr" not in files:
                cases.append(
                    _build_case(PurePosixPath(key).stem, [key], "its .mhd header is missing")
                )

    # patient1/ct.nii and patient2/ct.nii are told apart by their folders.
    uses = Counter(case.id for case in cases)
    for case in cases:
        if uses[case.id] > 1:
            case.id = case.patient = str(PurePosixPath(case.files[0]).parent / case.id)
    cases += _build_series_cases(files)

    distinct: dict[str, Case] = {}
    private = {word for f in files.values() if f.header for word in f.header.private_words}
    for case in cases:
        _redact_case(case, private)
        if (first := distinct.setdefault(case.id, case)) is not case:
            first.refusal = f"{case.title} has the same id; remove or rename one of them"
    return sorted(distinct.values(), key=lambda case: case.id)


def describe_ignored_files(cases: Iterable[Case], keys: Set[str]) -> str | None:
    """Return a sentence about the files that belong to no scan, if there are any."""
    cases = list(cases)
    others = sorted(keys - {key for case in cases for key in case.files})
    if not others:
        return None
    # Nothing tells whether the path of a stray file in a hospital's export names a patient.
    firsts = (key for case in cases for key in case.files[:1])
    note = f"{pluralise(len(others), 'other file is', 'other files are')} not part of any scan"
    if not all(scan_suffix(key) or is_image(key) or _is_data_file(key) for key in firsts):
        return f"{note}."
    return f"{note}: {list_few(others)}."


def make_anonymous_id(path: str, private_words: Container[str]) -> str:
    """Return an id for `path` that does not reveal the patient's name."""
    if (shown := redact_path(path, private_words)) == path:
        return path
    return f"{shown} ({hashlib.sha256(path.encode()).hexdigest()[:8]})"


@contextmanager
def fetch_case_files(source: Store, case: Case, scratch: Path | None) -> Iterator[list[Path]]:
    """Yield local paths of the case's files, masking the patient's name in any error."""
    with redact_case_errors(case.private_words), TemporaryDirectory(dir=scratch) as copies:
        root = source.fetch(case.files, Path(copies))
        yield [root / key for key in case.files]


def build_file_case(source: Store, key: str, files: dict[str, FileMetadata]) -> Case:
    path, suffix = PurePosixPath(key), scan_suffix(key) or ""
    case = _build_case(path.name[: -len(suffix)], [key])
    if suffix in TEXT_HEADER_SUFFIXES:
        try:
            if key not in files or (name := files[key].data_file) is None:
                name = read_text_header(suffix, source.read(key, HEADER_BYTES)).data_file
            if name:
                case.files.append(_find_data_file(source, path.with_name(name), files))
        except RefusalError as refusal:
            case.refusal = str(refusal)
    return case


def _find_data_file(source: Store, path: PurePosixPath, files: dict[str, FileMetadata]) -> str:
    """Return the key of a header's data file.

    It must be listed, which rules out devices and hidden files, unless the header was given alone.
    """
    with suppress(FileNotFoundError):
        if str(path) in files or (len(files) == 1 and source.entry(str(path))):
            return str(path)
    raise RefusalError(MISSING_DATA_FILE.format(path.name))


def _redact_case(case: Case, private: set[str]) -> None:
    case.private_words = sorted(private.intersection(WORD.findall(case.files[0].casefold())))
    if case.private_words and case.id == case.files[0]:  # a damaged file
        case.id = case.patient = make_anonymous_id(case.id, private)


def _build_series_cases(files: dict[str, FileMetadata]) -> list[Case]:
    headers = {key: metadata.header for key, metadata in files.items() if metadata.header}
    damage = "it is a damaged DICOM file, or cut short; copy it again or remove it"
    cases = [_build_case(key, [key], damage) for key in headers if headers[key].role == "damaged"]
    for series in sort_into_series(headers):
        case = _build_case(series.id, series.keys)
        case.study, case.person = series.header.study or series.id, series.header.person
        case.patient, case.coverage = series.header.patient or case.study, series.coverage
        case.traits = series.traits
        cases.append(case)
    return cases


def _build_case(scan: str, files: list[str], refusal: str | None = None) -> Case:
    return Case(id=scan, patient=scan, subset=_parse_subset(files[0]), files=files, refusal=refusal)


def _parse_subset(key: str) -> int | None:
    match = re.search(r"(?:^|/)subset(\d+)/", key, re.IGNORECASE)
    return int(match[1]) if match else None


def _is_data_file(key: str) -> bool:
    return key.lower().endswith((".raw", ".zraw"))

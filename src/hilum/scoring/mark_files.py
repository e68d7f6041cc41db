"""Reading any tool's marks, and the tables that they are scored against."""

from collections.abc import Callable, Collection, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self, TypeVar

from pydantic import Field

from hilum.datasets.mistyped_ids import find_mistyped_ids
from hilum.datasets.mixed_up_tables import are_centred_on, refuse_nodules_as_excluded
from hilum.datasets.patient_ids import canonical_id
from hilum.errors import RefusalError, list_few, pluralise
from hilum.formats import findings as tables
from hilum.formats.tables import LARGEST_TABLE_BYTES
from hilum.imaging.geometry import FROM_RAS, Findings, Floats, Marks, Spheres
from hilum.scoring.froc import FrocScore, score_outcomes
from hilum.scoring.matching import MISSED, MOST_MARKS_PER_SCAN, ScanOutcome, match_marks


class MarksLike(Protocol):
    @property
    def centres_mm(self) -> Floats: ...
    @property
    def diameters_mm(self) -> Floats: ...
    @property
    def probabilities(self) -> Floats: ...


MarksByScan = Mapping[str, MarksLike]
ScanList = Path | Sequence[str] | Mapping[str, str]  # a table, the ids, or each id's patient
Rows = TypeVar("Rows")
NO_MARKS, NO_FINDINGS = Marks.from_rows([]), Spheres.from_rows([])


@dataclass(frozen=True)
class ReferenceStandard:
    """The scans that were searched, and what is in them."""

    findings: dict[str, Findings]
    patients: dict[str, str]  # empty text where none is named
    scans_from: str  # these two are for messages
    nodules_from: str
    unlisted_nodules: int = 0

    @classmethod
    def read(
        cls, annotations: Path, excluded: Path | None, scan_list: ScanList, *, ignore_unlisted: bool
    ) -> Self:
        listed = read_scan_list(scan_list)
        scans = str(scan_list) if isinstance(scan_list, Path) else "the list of scans"
        nodules = _read(annotations, tables.read_nodules, listed)
        ignored = _read(excluded, tables.read_excluded, listed) if excluded else {}
        if not nodules.keys() & listed:
            raise RefusalError(
                f"{annotations} has no nodule in any scan of {scans}. Check the ids."
            )
        if ignored and not ignored.keys() & {*listed, *nodules}:
            raise RefusalError(f"{excluded} has no finding of any known scan. Check the ids.")
        if not ignore_unlisted:
            _refuse_mistyped(scans, listed.keys(), [(annotations, nodules), (excluded, ignored)])
        findings = {
            scan: Findings(nodules.get(scan, NO_FINDINGS), ignored.get(scan, NO_FINDINGS))
            for scan in sorted(listed)
        }
        refuse_nodules_as_excluded(str(excluded), findings.values())
        unlisted = sum(len(nodules[scan]) for scan in nodules.keys() - listed)
        return cls(findings, listed, scans, str(annotations), unlisted)


@dataclass(frozen=True)
class MarkFile:
    """A set of marks, matched against a reference standard."""

    outcomes: dict[str, ScanOutcome]  # on each scan of the reference
    unlisted: dict[str, Marks]
    unmarked: list[str]

    @classmethod
    def read(
        cls,
        marks: Path | MarksByScan,
        reference: ReferenceStandard,
        *,
        allow_empty_scans: bool,
        ignore_unlisted: bool,
    ) -> Self:
        listed, scans = reference.findings, reference.scans_from
        if isinstance(marks, Path):
            path, by_scan = str(marks), _read(marks, tables.read_marks, listed)
        else:
            path = "The mapping of marks"
            by_scan = {
                s: Marks(m.centres_mm, m.diameters_mm, m.probabilities) for s, m in marks.items()
            }
        unlisted, unmarked = sorted(by_scan.keys() - listed), sorted(listed.keys() - by_scan)
        if unlisted and not ignore_unlisted:
            raise RefusalError(
                f"{path} has marks on {pluralise(len(unlisted), 'scan')} "
                f"that {scans} does not list: "
                f"{list_few(unlisted)}. Correct the ids, or pass --ignore-unlisted to leave them "
                "out."
            )
        if len(unmarked) > len(listed) / 2 and not allow_empty_scans:
            raise RefusalError(
                f"{path} has no marks on {len(unmarked)} of the {len(listed)} scans in {scans}, "
                "as when one fold is scored against all. Give --scans only the scans that were "
                "searched, or pass --allow-empty-scans if this is meant."
            )
        outcomes = {scan: match_marks(by_scan.get(scan, NO_MARKS), listed[scan]) for scan in listed}
        _refuse_mirrored(path, by_scan, outcomes, reference.nodules_from)
        _refuse_marks_as_excluded(path, by_scan, reference, outcomes)
        return cls(outcomes, {scan: by_scan[scan] for scan in unlisted}, unmarked)


class MarksScore(FrocScore):
    marks_on_unlisted_scans: int
    nodules_on_unlisted_scans: int
    has_patient_ids: bool = Field(exclude=True)  # without them, each scan counts as a patient


def score_file(file: MarkFile, reference: ReferenceStandard, resamples: int) -> MarksScore:
    patients = [reference.patients[scan] or scan for scan in file.outcomes]
    return MarksScore(
        **dict(score_outcomes([*file.outcomes.values()], resamples, patients)),
        marks_on_unlisted_scans=sum(map(len, file.unlisted.values())),
        nodules_on_unlisted_scans=reference.unlisted_nodules,
        has_patient_ids=any(reference.patients.values()),
    )


def read_scan_list(scans: ScanList) -> dict[str, str]:
    """Read each listed scan's patient, in one spelling. It is empty where none is named."""
    if isinstance(scans, Path):
        listed = tables.read_scan_list(*_read_with_name(scans))
    else:
        listed = dict(scans) if isinstance(scans, Mapping) else dict.fromkeys(scans, "")
    spellings: dict[str, str] = {}
    return {scan: spellings.setdefault(canonical_id(name), name) for scan, name in listed.items()}


def _refuse_mistyped(
    scans: str, listed: Set[str], read: list[tuple[Path | None, dict[str, Spheres]]]
) -> None:
    mistyped = find_mistyped_ids(listed, *(table.keys() for _, table in read))
    for path, table in read:
        if wrong := [scan for scan in table if scan in mistyped]:
            shown = [f"{s} (like {mistyped[s]})" if mistyped[s] else s for s in wrong]
            raise RefusalError(
                f"{path} has ids that {scans} does not list and that seem mistyped: "
                f"{list_few(shown)}. Their rows would be left out of the score. Correct the ids, "
                "or pass --ignore-unlisted if they are other scans."
            )


def _refuse_marks_as_excluded(
    path: str,
    marks: Mapping[str, Marks],
    reference: ReferenceStandard,
    outcomes: Mapping[str, ScanOutcome],
) -> None:
    """Refuse excluded findings that copy the marks, hits and all: no mark could then be false."""
    has_hit = any((outcome.nodule_scores > MISSED).any() for outcome in outcomes.values())
    marked = marks.keys() & outcomes.keys()
    if has_hit and all(are_centred_on(marks[s], reference.findings[s].excluded) for s in marked):
        raise RefusalError(
            f"Every mark of {path} is also an excluded finding, so none could count as a false "
            "positive. Give --excluded the findings that the readers marked, or /dev/null."
        )


def _refuse_mirrored(
    path: str, marks: Mapping[str, Marks], outcomes: Mapping[str, ScanOutcome], nodules_from: str
) -> None:
    hit = sum(int((outcome.nodule_scores > MISSED).sum()) for outcome in outcomes.values())
    hit_mirrored = 0
    for scan in marks.keys() & outcomes.keys():
        mirrored = marks[scan].best_first().centres_mm[:MOST_MARKS_PER_SCAN] * FROM_RAS
        hit_mirrored += int(outcomes[scan].nodules.hold(mirrored).any(axis=0).sum())
    if hit_mirrored >= max(3, 4 * hit):
        raise RefusalError(
            f"{path} hits {hit} nodules of {nodules_from}, but {hit_mirrored} with x and y "
            "negated, so one of them is in RAS. Give both in LPS."
        )


def _read(
    path: Path, reader: Callable[[str, bytes], dict[str, Rows]], scans: Collection[str]
) -> dict[str, Rows]:
    name, data = _read_with_name(path)
    table = reader(name, data)
    tables.refuse_misspelt_ids(name, data, table.keys(), scans)
    return table


def _read_with_name(path: Path) -> tuple[str, bytes]:
    try:
        with path.open("rb") as file:
            return str(path), file.read(LARGEST_TABLE_BYTES + 1)
    except OSError as error:
        raise RefusalError(f"{path} cannot be read: {error.strerror}.") from None

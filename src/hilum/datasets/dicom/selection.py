"""Choosing among a source's DICOM series, by the spec's `data.series`."""

import math
from collections import defaultdict
from collections.abc import Collection

from hilum.datasets.dicom.reconstructions import deduplicate_reconstructions, move_findings
from hilum.datasets.manifest import Case
from hilum.errors import NoScansError, RefusalError, list_few
from hilum.imaging.series_traits import SeriesTraits
from hilum.spec.series import SeriesSelection

SHORTEST_WHOLE_SCAN_MM = 100
MOST_KINDS_LISTED = 20


def select_series(
    cases: Collection[Case], selection: SeriesSelection | None
) -> tuple[list[Case], list[str]]:
    """Return the cases that are selected, and notes that list the others."""
    if selection is None:
        return list(cases), []
    series = {case.id: case.traits for case in cases if case.traits}
    if not series:
        raise RefusalError("data.series selects DICOM series, and the source has none. Remove it.")
    selected = {scan for scan, traits in series.items() if _matches(traits, selection)}
    if selection.thinnest_axial:
        selected = _find_thinnest_axial([case for case in cases if case.id in selected])

    others = defaultdict(list)
    for scan in sorted(series.keys() - selected):
        others[series[scan].summary].append(scan)
    kinds = sorted(others, key=lambda kind: -len(others[kind]))
    if not selected:
        found = list_few([f"{len(others[kind])} of {kind}" for kind in kinds], MOST_KINDS_LISTED)
        raise NoScansError(f"data.series selects none of the source's series: {found}. Widen it.")

    notes = [f"data.series selects {len(selected)} of {len(series)} series."]
    for kind in kinds[:MOST_KINDS_LISTED]:
        notes.append(f"Not selected: {len(others[kind])} of {kind}: {list_few(others[kind], 5)}.")
    if rest := [scan for kind in kinds[MOST_KINDS_LISTED:] for scan in others[kind]]:
        notes.append(f"Not selected: {len(rest)} of other kinds: {list_few(rest, 5)}.")
    if files := sum(1 for case in cases if case.files and not case.traits):
        notes.append(f"{files} scans are not DICOM series, so data.series does not apply to them.")
    return [case for case in cases if case.id in selected or not case.traits], notes


def select_labelled_series(cases: dict[str, Case], selection: SeriesSelection | None) -> list[str]:
    """Remove the series that are not selected, and second reconstructions. Return notes.

    Nodules that were marked on such a series move to a selected one, or are reported.
    """
    selected, notes = select_series(cases.values(), selection)
    moved, lost, unread = move_findings(cases.values(), {case.id for case in selected})
    remaining = {case.id: case for case in selected if case.id not in unread}
    cases.clear()
    cases.update(remaining)
    outcomes = {
        "series are not selected, and give their nodules to a selected reconstruction": moved,
        "series are not selected, and have nodules that no selected series can take": lost,
        "selected series are left out, as their study's nodules are marked only on another": unread,
    }
    for what, scans in outcomes.items():
        if scans:
            notes.append(f"{len(scans)} {what}: {list_few(sorted(scans), 10)}.")
    return notes + deduplicate_reconstructions(cases)


def _matches(traits: SeriesTraits, selection: SeriesSelection) -> bool:
    def is_described_by(texts: list[str]) -> bool:
        return any(text.casefold() in traits.description.casefold() for text in texts)

    kernel = traits.kernel.casefold()
    names = {kernel, kernel.partition("\\")[0]}  # Siemens adds a strength, as in I30f\3
    if selection.kernels and names.isdisjoint(name.casefold() for name in selection.kernels):
        return False
    if selection.descriptions and not is_described_by(selection.descriptions):
        return False
    if is_described_by(selection.excluded_descriptions):
        return False
    thinnest_mm, thickest_mm = selection.min_thickness_mm, selection.max_thickness_mm
    if not (thinnest_mm or thickest_mm):
        return True
    is_within = (thinnest_mm or 0) <= traits.thickness_mm <= (thickest_mm or math.inf)
    return is_within and traits.thickness_mm > 0


def _find_thinnest_axial(cases: list[Case]) -> set[str]:
    """Return the id of one series of each study that has an axial one."""
    studies = defaultdict(list)
    for case in cases:
        if case.traits and case.traits.is_axial:
            studies[case.patient, case.study].append((case, case.traits))

    chosen = set()
    for series in studies.values():
        # A thin slab, as from bolus tracking, must not take the place of the whole scan.
        longest_mm = max(traits.length_mm for _, traits in series)
        least_mm = min(longest_mm / 2, SHORTEST_WHOLE_SCAN_MM)
        whole = [(case, traits) for case, traits in series if traits.length_mm >= least_mm]
        chosen.add(min(whole, key=lambda pair: _rank(*pair))[0].id)
    return chosen


def _rank(case: Case, traits: SeriesTraits) -> tuple[object, ...]:
    """Put CT first, then thin slices, and among equals the series that has labels."""
    step_mm = traits.spacing_mm[2] if traits.spacing_mm else 0
    return (
        not traits.is_ct,
        round(max(traits.thickness_mm, step_mm), 2) or math.inf,  # thin slices may have gaps
        not (case.nodules or case.mask),
        traits.is_derived,
        -traits.length_mm,
        case.id,
    )

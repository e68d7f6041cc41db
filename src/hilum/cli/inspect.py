"""`hilum inspect` and `hilum convert`: scans as the reader understands them."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hilum.cli.common import AsJson, print_cohort, print_json, show_progress
from hilum.cli.tables import print_table
from hilum.errors import HilumError, RefusalError, list_few, pluralise
from hilum.settings import read_settings
from hilum.store import Store

if TYPE_CHECKING:
    from hilum.datasets.cohort import Cohort
    from hilum.datasets.listing import SourceMetadata
    from hilum.datasets.manifest import Case
    from hilum.imaging.volume import Volume

Place = Annotated[str, typer.Argument(help="A scan's file, a folder or an s3:// URI.")]


def inspect(path: Place, as_json: AsJson = False) -> None:
    """List each CT scan at a path, whether a run accepts it, and the cohort. Writes nothing."""
    from hilum.telemetry import log_progress

    with show_progress():
        source, cases, files = _list_scans(path)
        scans = []
        for case in cases:
            scans.append(_inspect_scan(source, case))
            log_progress("reading scans", len(scans), len(cases))
    if as_json:
        print_json(scans)
        return
    with show_progress():
        cohort, notes = _summarise_cohort(source, cases, scans, files)
    print_cohort(cohort)
    print(*notes, "", sep="\n")
    header = ["SCAN", "VERDICT", "VOXELS", "SPACING (MM)", "SERIES", "FIRST FILE", "REMARKS"]
    print_table(header, map(_format_row, scans, cases))
    accepted = sum(scan["accepted"] for scan in scans)
    print(f"\n{accepted} of {pluralise(len(scans), 'scan is', 'scans are')} accepted.")


def convert(
    scan: Place,
    out: Annotated[Path, typer.Argument(metavar="OUT.nii.gz", dir_okay=False)],
    scan_id: Annotated[
        str | None,
        typer.Option("--id", metavar="ID", help="Which scan, as `hilum inspect` lists them."),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace OUT if it has other content.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Convert a scan to NIfTI as Hilum reads it: Hounsfield units on an orthogonal grid."""
    from hilum.imaging.io.files import NIFTI_SUFFIXES
    from hilum.imaging.io.nifti import write_nifti
    from hilum.store.user_files import write_atomically

    if not out.name.endswith(NIFTI_SUFFIXES):
        raise RefusalError(f"{out} would be a NIfTI file. End its name in .nii.gz or .nii.")
    with show_progress():
        source, cases, _ = _list_scans(scan)
        case = _select_scan(scan, cases, scan_id)
        if out.resolve() in (Path(source.uri_for(key)).resolve() for key in case.files):
            raise RefusalError(f"{out} is the scan itself. Name another file to write.")
        try:
            volume = _read(source, case)
        except RefusalError as refusal:
            raise RefusalError(f"{case.title} is refused: {refusal}.") from None

    with write_atomically(out, overwrite=overwrite) as draft:
        write_nifti(volume, draft)
    if volume.other_unit:
        volume.notes.append(f"Its values are {volume.other_unit}, not HU, so no run accepts it.")
    if as_json:
        print_json({"id": case.id, "file": str(out.absolute()), **_describe_volume(volume)})
    else:
        print(*volume.notes, out, sep="\n")


def _list_scans(uri: str) -> tuple[Store, list["Case"], "SourceMetadata"]:
    from hilum.datasets.case_redaction import redact_cases
    from hilum.datasets.discovery import find_scans, read_metadata_at
    from hilum.telemetry import log

    source, files = read_metadata_at(uri)
    cases = find_scans(source, files)
    redact_cases(source, cases, files)
    others = files.keys() - {key for case in cases for key in case.files}
    headers = [files[key].header for key in others]
    kinds = Counter(header.kind if header else "no scan" for header in headers)
    passed_over = ", ".join(f"{kind}: {count}" for kind, count in sorted(kinds.items()))
    if not cases:
        raise RefusalError(
            f"{uri} holds no DICOM, NIfTI, MetaImage or NRRD scan, only other files "
            f"({passed_over}). Give the folder of a CT series, and unpack any archive."
        )
    if others:
        log.warning("passed over", files=passed_over)
    return source, cases, files


def _summarise_cohort(
    source: Store, cases: list["Case"], scans: list[dict[str, Any]], files: "SourceMetadata"
) -> tuple["Cohort", list[str]]:
    """Summarise the accepted scans, with the nodules that a run would find. Return notes too."""
    from hilum.datasets.cohort import Cohort, Geometry
    from hilum.datasets.labels.reading import NoLabelsError
    from hilum.datasets.layouts.annotated_scans import index_source
    from hilum.datasets.patients import assign_unlabelled_patients
    from hilum.datasets.redaction import redact_source_errors
    from hilum.spec.data import Source

    assign_unlabelled_patients(cases, {})
    labelled, notes = {}, []
    try:
        with redact_source_errors(source):
            if len(files) > len(cases[0].files):  # and so not one file of a larger folder
                manifest, _ = index_source(source, Source(source=source.uri), files)
                labelled, notes = manifest.cases, manifest.notes[:-1]
    except NoLabelsError:
        notes = ["No nodule labels were found."]
    except HilumError as error:  # the scans are listed all the same
        notes = [f"Nodules are not counted. {error}"]
    accepted = [(case, scan) for case, scan in zip(cases, scans, strict=True) if scan["accepted"]]
    geometries = [Geometry(scan["size"], scan["spacing"]) for _, scan in accepted]
    patients = {case.patient: labelled[case.id].patient for case in cases if case.id in labelled}
    for case in cases:  # so that a series which a run leaves out is still its patient's
        case.patient = patients.get(case.patient, case.patient)
    return Cohort.from_cases([labelled.get(c.id, c) for c, _ in accepted], geometries), notes


def _select_scan(uri: str, cases: list["Case"], scan_id: str | None) -> "Case":
    chosen = [case for case in cases if scan_id in (None, case.id)]
    if len(chosen) == 1:
        return chosen[0]
    found = [f"{case.id} ({case.refusal})" if case.refusal else case.id for case in cases]
    raise RefusalError(
        f"{uri} holds {list_few(found)}. Choose one with --id; `hilum inspect` lists them all."
    )


def _read(source: Store, case: "Case") -> "Volume":
    from hilum.datasets.discovery import fetch_case_files
    from hilum.imaging.io.reading import read_orthogonal

    if case.refusal:
        raise RefusalError(case.refusal)
    with fetch_case_files(source, case, read_settings().scratch) as paths:
        return read_orthogonal(paths)


def _inspect_scan(source: Store, case: "Case") -> dict[str, Any]:
    from hilum.imaging.io.reading import refuse_other_units

    verdict: dict[str, Any] = {"id": case.id, "accepted": True, "reason": None}
    verdict |= {"size": None, "spacing": None, "origin": None, "direction": None, "notes": []}
    try:
        volume = _read(source, case)
        verdict |= _describe_volume(volume)
        refuse_other_units(volume)
    except RefusalError as refusal:
        verdict |= {"accepted": False, "reason": str(refusal)}
    for name in ("description", "scanner", "kernel", "thickness_mm"):
        verdict[name] = getattr(case.traits, name) if case.traits else None
    return verdict | {"first_file": case.files[0], "files": len(case.files)}


def _describe_volume(volume: "Volume") -> dict[str, Any]:
    return {
        "size": volume.image.GetSize(),
        "spacing": volume.image.GetSpacing(),
        "origin": volume.image.GetOrigin(),
        "direction": volume.image.GetDirection() if volume.is_oriented else None,
        "notes": volume.notes,
    }


def _format_row(scan: dict[str, Any], case: "Case") -> list[str]:
    size, spacing = (" × ".join(f"{n:.5g}" for n in scan[key] or ()) for key in ("size", "spacing"))
    return [
        scan["id"],
        "accepted" if scan["accepted"] else "refused",
        size,
        spacing,
        case.traits.summary if case.traits else "",
        scan["first_file"],
        " ".join(scan["notes"]) if scan["accepted"] else f"{scan['reason']}.",
    ]

"""`hilum labels`: a source's labels as a run understands them."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hilum.cli.common import AsJson, Changes, print_json, show_progress
from hilum.errors import RefusalError, pluralise
from hilum.store import open_store

if TYPE_CHECKING:
    from hilum.datasets.manifest import Manifest


def labels(
    source: Annotated[str, typer.Argument(help="A folder or s3:// URI with scans and labels.")],
    out: Annotated[
        Path, typer.Option(metavar="DIR", file_okay=False, help="Folder for the tables and page.")
    ],
    min_readers: Annotated[
        int, typer.Option(metavar="N", min=1, help="Exclude lesions that fewer readers marked.")
    ] = 1,
    changes: Changes = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace files in DIR that have other content.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Write a source's nodule labels as tables, and a page that shows each on its scan."""
    from hilum.datasets.labels.pictures import picture_labels
    from hilum.formats.findings import write_findings
    from hilum.formats.tables import write_table
    from hilum.report.templating import TEMPLATES, render_page
    from hilum.store.user_files import write_atomically

    if out.resolve().is_relative_to(Path(source).resolve()):
        raise RefusalError(
            f"{out} is in the source, where its annotations.csv would replace the labels that it "
            "was made from. Give --out a folder outside the source."
        )
    with show_progress():
        manifest = _index(source, [f"data.minReaders={min_readers}", *(changes or [])])
        cases = list(manifest.cases.values())
        scans = picture_labels(open_store(source), cases)
    counts = {
        "scans": len(cases),
        "nodules": sum(len(case.nodules) for case in cases),
        "excluded": sum(len(case.excluded) for case in cases),
        "rejected": sum(len(case.rejected) for case in cases),
    }
    summary = (
        f"{pluralise(len(cases), 'scan has', 'scans have')} "
        f"{pluralise(counts['nodules'], 'nodule')}, "
        f"{pluralise(counts['excluded'], 'excluded finding')} and "
        f"{pluralise(counts['rejected'], 'rejected mark')}."
    )
    notes = [*manifest.notes, *(f"{s.title} is refused: {s.refusal}." for s in scans if s.refusal)]
    page = render_page(
        TEMPLATES / "labels.html",
        source=manifest.source,
        summary=summary,
        notes=manifest.notes,
        scans=scans,
    )
    files = {
        "labels.html": page,
        # Without it, a reader of these tables would take the unread scans for clear ones.
        "seriesuids.csv": write_table(["seriesuid"], ([case.id] for case in cases)),
        "annotations_excluded.csv": write_findings({case.id: case.excluded for case in cases}),
        "annotations.csv": write_findings({case.id: case.nodules for case in cases}),
    }
    with ExitStack() as drafts:
        for name, text in files.items():
            draft = drafts.enter_context(write_atomically(out / name, overwrite=overwrite))
            draft.write_text(text, encoding="utf-8")
    if as_json:
        print_json(counts | {"notes": notes, "page": str(out.absolute() / "labels.html")})
    else:
        print(*notes, summary, out / "labels.html", sep="\n")


def _index(source: str, changes: list[str]) -> "Manifest":
    from hilum.datasets.layouts.annotated_scans import index_source
    from hilum.datasets.redaction import redact_source_errors
    from hilum.spec.loading import parse_source

    # Nothing is split here, so it does not matter which scans share a patient.
    spec = parse_source(source, ["data.eachImageIsAPatient=true", *changes])
    with redact_source_errors(store := open_store(source)):
        return index_source(store, spec, {})[0]

"""`hilum froc`: score any tool's marks."""

from pathlib import Path
from typing import Annotated

import typer

from hilum import api
from hilum.cli.common import AsJson, print_json, print_score
from hilum.errors import pluralise

ANNOTATIONS = typer.Option(
    metavar="FILE", help="Table of the annotated nodules (the ground truth)."
)
EXCLUDED = typer.Option(
    metavar="FILE", help="Table of the excluded findings; /dev/null if there are none."
)
AllowEmptyScans = Annotated[
    bool, typer.Option("--allow-empty-scans", help="Score even if most scans have no marks.")
]
IgnoreUnlisted = Annotated[
    bool,
    typer.Option("--ignore-unlisted", help="Leave out marks and findings of unlisted scans."),
]
COUNTED = {
    "true_positives": "true positive",
    "false_positives": "false positive",
    "false_negatives": "false negative",
    "ignored_on_excluded": "mark",
    "ignored_repeats": "repeated hit",
    "marks_on_unlisted_scans": "mark",
    "nodules_on_unlisted_scans": "nodule",
}


def froc(
    marks: Annotated[
        Path,
        typer.Argument(help="Table of detections: seriesuid, coordX, coordY, coordZ, probability."),
    ],
    annotations: Annotated[Path, ANNOTATIONS],
    excluded: Annotated[Path, EXCLUDED],
    scans: Annotated[
        Path,
        typer.Option(
            metavar="FILE",
            help="Table of the ids of all searched scans, with an optional patient column.",
        ),
    ],
    allow_empty_scans: AllowEmptyScans = False,
    ignore_unlisted: IgnoreUnlisted = False,
    resamples: Annotated[
        int,
        typer.Option(
            metavar="N", min=1, max=100_000, help="Bootstrap resamples for confidence intervals."
        ),
    ] = 1000,
    as_json: AsJson = False,
) -> None:
    """Score a detector's marks by the rules of the LUNA16 benchmark.

    Prints the FROC (free-response receiver operating characteristic) sensitivities and their mean,
    the CPM (competition performance metric).
    """

    score = api.score_marks(
        marks,
        annotations=annotations,
        excluded=excluded,
        scans=scans,
        allow_empty_scans=allow_empty_scans,
        ignore_unlisted=ignore_unlisted,
        resamples=resamples,
    )
    result = score.model_dump()
    if as_json:
        print_json(result)
        return
    print_score(result)
    if score.cpm_ci and not score.has_patient_ids:
        print(f"Each scan counts as one patient. If some share one, give {scans} a patient column.")
    counts = {name: pluralise(result[name], noun) for name, noun in COUNTED.items()}
    print(
        "{true_positives}, {false_positives}, {false_negatives}\n"
        "Ignored: {ignored_on_excluded} on excluded findings, {ignored_repeats}, and "
        "{marks_on_unlisted_scans} and {nodules_on_unlisted_scans} "
        "on unlisted scans".format_map(counts)
    )

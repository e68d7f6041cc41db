"""Counting and naming the scans that are refused. It needs no reader, so any image can do it."""

from collections.abc import Mapping

from hilum.datasets.manifest import Case, Manifest, ScanRecord
from hilum.errors import pluralise
from hilum.pipeline.summaries import PreprocessSummary

REFUSALS_IN_A_MESSAGE = 3


def describe_refusals(cases: list[Case]) -> str | None:
    refused = [f"\n  {case.title}: {case.refusal}" for case in cases if case.refusal]
    if not refused:
        return None
    first_few = "".join(refused[:REFUSALS_IN_A_MESSAGE])
    in_subsets = any(case.subset is not None for case in cases)
    hint = " For a part of LUNA16, set data.subsets." if in_subsets else ""
    return (
        f"{len(refused)} of {pluralise(len(cases), 'scan is', 'scans are')} refused:{first_few}\n"
        "`hilum status RUN --scans` lists them all. Mend them, or set data.allowRefused to go on "
        f"without them.{hint}"
    )


def summarise_preprocessing(
    manifest: Manifest, records: Mapping[str, ScanRecord]
) -> PreprocessSummary:
    cases = manifest.cases.values()
    checked = [case.model_copy(update={"refusal": records[case.id].refusal}) for case in cases]
    refused = sum(1 for case in checked if case.refusal)
    return PreprocessSummary(
        accepted=len(cases) - refused, refused=refused, refusal=describe_refusals(checked)
    )

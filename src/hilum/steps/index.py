"""The index step: list the source, fingerprint each scan, and split the patients."""

from collections.abc import Iterable
from contextlib import suppress

from pydantic import TypeAdapter, ValidationError

from hilum.datasets.discovery import FileFacts
from hilum.datasets.indexing import index_source
from hilum.datasets.manifest import Case, Manifest
from hilum.datasets.splits import make_folds
from hilum.errors import RefusalError
from hilum.pipeline.step import VERSIONS, digest
from hilum.pipeline.summaries import FoldOutline, IndexSummary
from hilum.spec.run import RunSpec
from hilum.steps.context import Context
from hilum.store import Store, open_store

FACTS = TypeAdapter(dict[str, FileFacts])
REFUSALS_IN_A_MESSAGE = 3


def index(context: Context) -> None:
    manifest, summary, facts = look_at_source(context.spec, context.store)
    context.store.write(_facts_key(context.spec), FACTS.dump_json(facts, exclude_none=True))
    (context.output / "manifest.json").write_text(manifest.model_dump_json(), encoding="utf-8")
    context.publish(summary)


def look_at_source(
    spec: RunSpec, store: Store
) -> tuple[Manifest, IndexSummary, dict[str, FileFacts]]:
    """Writes nothing, so that `hilum plan` can do it too."""
    known = {}
    with suppress(FileNotFoundError, ValidationError):  # it only saves time
        known = FACTS.validate_json(store.read(_facts_key(spec)))
    manifest, facts = index_source(open_store(spec.data.source), spec.data, known)
    cases = list(manifest.cases.values())

    # A refusal is published, not raised, so that `hilum status --scans` can list every scan.
    refusal = None if spec.data.allow_refused else describe_refusals(cases)
    if not refusal:
        try:
            manifest.folds = make_folds(cases, spec.split)
        except RefusalError as error:
            refusal = str(error)

    digests = {
        case.id: digest(case.model_dump(exclude={"files", "stamps", "subset"})) for case in cases
    }

    def digest_of(scans: Iterable[str]) -> str:
        return digest([digests[scan] for scan in scans])

    folds = [
        FoldOutline(
            name=fold.name,
            fitting_digest=digest(digest_of(fold.training), digest_of(fold.validation)),
            test_digest=digest_of(fold.test),
        )
        for fold in manifest.folds
    ]
    summary = IndexSummary(
        scans=len(cases), digest=digest_of(digests), folds=folds, refusal=refusal
    )
    return manifest, summary, facts


def describe_refusals(cases: list[Case]) -> str | None:
    refused = [f"\n  {case.title}: {case.refusal}" for case in cases if case.refusal]
    if not refused:
        return None
    first_few = "".join(refused[:REFUSALS_IN_A_MESSAGE])
    return (
        f"{len(refused)} of {len(cases)} scans are refused:{first_few}\n"
        "`hilum status RUN --scans` lists them all. Mend them, or set data.allowRefused to go on "
        "without them. For a part of LUNA16, set data.subsets."
    )


def _facts_key(spec: RunSpec) -> str:
    return f"sources/{digest(VERSIONS['index'], spec.data.source)}.json"

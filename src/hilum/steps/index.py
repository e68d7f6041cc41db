"""The index step: list the source, split the patients, and fix the rest of the plan."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from pydantic import TypeAdapter, ValidationError

from hilum.datasets.discovery import FileFacts
from hilum.datasets.indexing import index_source
from hilum.datasets.manifest import Case, Manifest
from hilum.datasets.splits import make_folds
from hilum.errors import RefusalError
from hilum.models.bundle import Bundle
from hilum.pipeline.detection import FoldOutline, detection_steps
from hilum.pipeline.step import VERSIONS, Step, digest
from hilum.pipeline.summaries import IndexSummary
from hilum.spec.run import RunSpec
from hilum.steps.context import Context
from hilum.steps.detection.warm_start import start_file, warm_starts
from hilum.store import Store, open_store

FACTS = TypeAdapter(dict[str, FileFacts])
REFUSALS_IN_A_MESSAGE = 3


@dataclass
class Index:
    manifest: Manifest
    facts: dict[str, FileFacts]
    summary: IndexSummary
    starts: dict[tuple[str, str], Bundle] = field(default_factory=dict)


def index(context: Context) -> None:
    found = look_at_source(context.spec, context.step, context.store)
    context.store.write(_facts_key(context.spec), FACTS.dump_json(found.facts, exclude_none=True))
    (context.output / "manifest.json").write_text(
        found.manifest.model_dump_json(), encoding="utf-8"
    )
    for (model, fold), bundle in found.starts.items():
        bundle.save(context.output / start_file(model, fold))
    context.publish(found.summary)


def look_at_source(spec: RunSpec, step: Step, store: Store) -> Index:
    """Writes nothing, so that `hilum plan` can do it too."""
    known = {}
    with suppress(FileNotFoundError, ValidationError):  # it only saves time
        known = FACTS.validate_json(store.read(_facts_key(spec)))
    manifest, facts = index_source(open_store(spec.data.source), spec.data, known)
    cases = list(manifest.cases.values())
    found = Index(manifest, facts, IndexSummary(scans=len(cases)))

    # A refusal is published, not raised, so that `hilum status --scans` can list every scan.
    try:
        if not spec.data.allow_refused and (refusals := describe_refusals(cases)):
            raise RefusalError(refusals)
        manifest.folds = make_folds(cases, spec.split)
        found.starts = warm_starts(spec.detection, manifest, store)
        found.summary.steps = _steps(spec, step, found)
    except RefusalError as refusal:
        found.summary.refusal = str(refusal)
    return found


def _steps(spec: RunSpec, index_step: Step, found: Index) -> list[Step]:
    digests = {
        scan: digest(case.model_dump(exclude={"files", "stamps", "subset"}))
        for scan, case in found.manifest.cases.items()
    }

    def digest_of(scans: Iterable[str]) -> str:
        return digest([digests[scan] for scan in scans])

    folds = [
        FoldOutline(
            name=fold.name,
            fitting_digest=digest(digest_of(fold.training), digest_of(fold.validation)),
            test_digest=digest_of(fold.test),
            start_digests={m: b.digest() for (m, f), b in found.starts.items() if f == fold.name},
        )
        for fold in found.manifest.folds
    ]
    return detection_steps(spec, index_step, digest_of(digests), folds)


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

"""What every index step does: list the source, split the patients, and fix the rest of the plan."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from pydantic import TypeAdapter, ValidationError

from hilum.datasets.discovery import FileFacts
from hilum.datasets.manifest import Case, Manifest
from hilum.datasets.splits import Lack, make_folds
from hilum.errors import RefusalError
from hilum.models.bundle import Bundle, Card
from hilum.pipeline.shared import FoldOutline
from hilum.pipeline.step import VERSIONS, digest
from hilum.pipeline.summaries import IndexSummary
from hilum.spec.data import Data
from hilum.spec.run import RunSpec
from hilum.steps.context import Context
from hilum.store import Store, open_store

FACTS = TypeAdapter(dict[str, FileFacts])
REFUSALS_IN_A_MESSAGE = 3

Facts = dict[str, FileFacts]
Lister = Callable[[Store, Data, Facts], tuple[Manifest, Facts]]


@dataclass
class Index:
    """Making one writes nothing, so that `hilum plan` can do it too."""

    manifest: Manifest
    facts: Facts
    summary: IndexSummary
    models: dict[str, Bundle[Card]] = field(default_factory=dict)  # to keep, by file name

    @classmethod
    def of_source(cls, spec: RunSpec, store: Store, lister: Lister) -> "Index":
        known = {}
        with suppress(FileNotFoundError, ValidationError):  # it only saves time
            known = FACTS.validate_json(store.read(_facts_key(spec)))
        manifest, facts = lister(open_store(spec.data.source), spec.data, known)
        return cls(manifest, facts, IndexSummary(scans=len(manifest.cases)))

    @contextmanager
    def keeping_refusal(self) -> Iterator[None]:
        """It is published, not raised, so that `hilum status --scans` can list every scan."""
        try:
            yield
        except RefusalError as refusal:
            self.summary.refusal = str(refusal)

    def split(self, spec: RunSpec, lack: Lack) -> None:
        cases = list(self.manifest.cases.values())
        if not spec.data.allow_refused and (refusals := describe_refusals(cases)):
            raise RefusalError(refusals)
        if spec.split.folds and any(case.part for case in cases):
            self.manifest.notes.append("split.folds replaces the source's own split.")
        self.manifest.folds = make_folds(cases, spec.split, lack)

    def outline(self, starts: Mapping[tuple[str, str], str]) -> tuple[str, list[FoldOutline]]:
        """Digests of all data and of each fold. `starts`: of first weights, by model and fold."""
        places = {"files", "stamps", "subset", "part", "private_words"}
        digests = {
            scan: digest(case.model_dump(exclude=places))
            for scan, case in self.manifest.cases.items()
        }

        def digest_of(scans: Iterable[str]) -> str:
            return digest([digests[scan] for scan in scans])

        return digest_of(digests), [
            FoldOutline(
                name=fold.name,
                fitting_digest=digest(digest_of(fold.training), digest_of(fold.validation)),
                test_digest=digest_of(fold.test),
                start_digests={m: start for (m, f), start in starts.items() if f == fold.name},
            )
            for fold in self.manifest.folds
        ]

    def publish(self, context: Context) -> None:
        facts = FACTS.dump_json(self.facts, exclude_none=True)
        context.store.write(_facts_key(context.spec), facts)
        manifest = self.manifest.model_dump_json()
        (context.output / "manifest.json").write_text(manifest, encoding="utf-8")
        for file, bundle in self.models.items():
            bundle.save(context.output / file)
        context.publish(self.summary)


def describe_refusals(cases: list[Case]) -> str | None:
    refused = [f"\n  {case.title}: {case.refusal}" for case in cases if case.refusal]
    if not refused:
        return None
    first_few = "".join(refused[:REFUSALS_IN_A_MESSAGE])
    in_subsets = any(case.subset is not None for case in cases)
    return (
        f"{len(refused)} of {len(cases)} scans are refused:{first_few}\n"
        "`hilum status RUN --scans` lists them all. Mend them, or set data.allowRefused to go on "
        "without them." + " For a part of LUNA16, set data.subsets." * in_subsets
    )


def _facts_key(spec: RunSpec) -> str:
    return f"sources/{digest(VERSIONS['index'], spec.task, spec.data.source)}.json"

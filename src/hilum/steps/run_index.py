"""A run's index: its sources' cases, their split, and the digests that its plan is keyed by."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from pydantic import TypeAdapter, ValidationError

from hilum.datasets.discovery import FileMetadata
from hilum.datasets.groups import assign_groups, attach_scan_list
from hilum.datasets.joining import add_source_cases
from hilum.datasets.listing import Listing, SourceMetadata
from hilum.datasets.manifest import Case, Manifest
from hilum.datasets.redaction import redact_source_errors
from hilum.datasets.splits import SplitCheck, make_folds, select_folds
from hilum.errors import RefusalError
from hilum.models.bundle import Bundle
from hilum.models.card import Card
from hilum.pipeline.common_steps import FoldOutline, Outline
from hilum.pipeline.source_metadata import metadata_key
from hilum.pipeline.step import Step, digest, step_key
from hilum.pipeline.summaries import IndexSummary
from hilum.spec.data import Source
from hilum.spec.run import RunSpec
from hilum.store import Store, open_store
from hilum.worker.context import Context
from hilum.worker.refusals import describe_refusals

METADATA = TypeAdapter(dict[str, FileMetadata])
# Named one by one, so that a new field of `Case` changes no key.
KEYED_CASE_FIELDS = {
    *("id", "patient", "fingerprint", "is_named", "refusal"),
    *("nodules", "excluded", "label", "mask"),
}
LATER_CASE_FIELDS = ("rejected", "lesion_slices")

Lister = Callable[[Store, Source, SourceMetadata], Listing]


@dataclass
class Index:
    """A run's index, built without writing anything so that `hilum plan` can build it too."""

    manifest: Manifest
    metadata: dict[str, SourceMetadata]  # of each source, by their key in the store
    summary: IndexSummary
    column_notes: list[str] = field(default_factory=list)
    models: dict[str, Bundle[Card]] = field(default_factory=dict)  # to keep, by file name

    @classmethod
    def from_sources(
        cls, spec: RunSpec, store: Store, lister: Lister, copies: Store | None = None
    ) -> "Index":
        """Build the index by calling `lister` on each source, or on a server's `copies`."""
        metadata: dict[str, SourceMetadata] = {}

        def listed(source: Source) -> Manifest:
            key, known = metadata_key(spec.task, source.source), {}
            with suppress(FileNotFoundError, ValidationError):  # it only saves time
                known = METADATA.validate_json(store.read(key))
            opened = copies or open_store(source.source)
            with redact_source_errors(opened):
                manifest, metadata[key] = lister(opened, source, known)
                attach_scan_list(opened, source, metadata[key], manifest)
            return manifest

        manifest = listed(spec.data)
        for further in spec.data.more_sources:
            try:
                add_source_cases(manifest, further.name, listed(further))
            except RefusalError as refusal:
                raise RefusalError(f"{further.name} in data.moreSources: {refusal}") from None
        column_notes = assign_groups(manifest)
        manifest.notes += column_notes
        return cls(manifest, metadata, IndexSummary(scans=len(manifest.cases)), column_notes)

    @contextmanager
    def capture_refusal(self) -> Iterator[None]:
        """Store a refusal in the summary, so that `hilum status --scans` can list every scan."""
        try:
            yield
        except RefusalError as refusal:
            self.summary.refusal = str(refusal)

    def split(self, spec: RunSpec, split_check: SplitCheck) -> None:
        cases = list(self.manifest.cases.values())
        if not spec.data.allow_refused and (refusals := describe_refusals(cases)):
            raise RefusalError(refusals)
        folds = make_folds(cases, spec.split, split_check)
        if len(folds) > 1 and any(case.part for case in cases):
            self.manifest.notes.append("The folds replace the source's own split.")
        self.manifest.folds = select_folds(folds, spec.split)
        self.manifest.folds_left_out = len(folds) - len(self.manifest.folds)
        if self.manifest.partial:
            self.manifest.notes.append(f"This run is partial: {self.manifest.partial}.")

    def outline(self, starts: Mapping[tuple[str, str], str]) -> Outline:
        """Hash all data and each fold. `starts` has initial weights' digests, by model and fold."""
        digests = {scan: _digest_case(case) for scan, case in self.manifest.cases.items()}

        def digest_scans(scans: Iterable[str]) -> str:
            return digest([digests[scan] for scan in scans])

        folds = [
            FoldOutline(
                name=fold.name,
                fitting_digest=digest(digest_scans(fold.training), digest_scans(fold.validation)),
                test_digest=digest_scans(fold.test),
                start_digests={m: start for (m, f), start in starts.items() if f == fold.name},
            )
            for fold in self.manifest.folds
        ]
        return Outline(digest_scans(digests), folds)

    def set_steps(self, steps: list[Step], name: str) -> None:
        """Take the plan, and add the groups and the run's name to the key of its report alone."""
        groups = {scan: [*case.groups.items()] for scan, case in self.manifest.cases.items()}
        for step in steps:
            if step.kind == "evaluate":
                step.key = step_key(step.kind, step.key, name, groups, self.column_notes)
        self.summary.steps = steps

    def publish(self, context: Context) -> None:
        for key, metadata in self.metadata.items():
            context.store.write(key, METADATA.dump_json(metadata, exclude_none=True))
        manifest = self.manifest.model_dump_json()
        (context.output / "manifest.json").write_text(manifest, encoding="utf-8")
        for file, bundle in self.models.items():
            bundle.save(context.output / file)
        context.publish(self.summary)


def _digest_case(case: Case) -> str:
    """Digest what steps depend on. A case without the later fields keeps its released digest."""
    fields = KEYED_CASE_FIELDS | {name for name in LATER_CASE_FIELDS if getattr(case, name)}
    return digest(case.model_dump(include=fields))

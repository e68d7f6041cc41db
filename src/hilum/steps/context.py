"""What a running step has to hand."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp

from pydantic import BaseModel, RootModel

from hilum.datasets.manifest import RECORDS, RECORDS_FILE, Manifest, ScanRecord
from hilum.pipeline.results import Result, Results
from hilum.pipeline.runs import RunFolder
from hilum.pipeline.step import Step
from hilum.pipeline.summaries import IndexSummary
from hilum.spec.run import RunSpec
from hilum.store import Store


@dataclass
class Context:
    folder: RunFolder
    step: Step
    scratch: Path
    shard: int = 0

    @property
    def store(self) -> Store:
        return self.folder.store

    @cached_property
    def spec(self) -> RunSpec:
        spec = self.folder.run().spec
        if spec.promotion and "index" in self.step.needs:
            indexed = IndexSummary.model_validate(self.result_of("index").summary)
            return spec.starting_afresh() if indexed.starts_afresh else spec
        return spec

    @cached_property
    def results(self) -> Results:
        return Results(self.store)

    @cached_property
    def manifest(self) -> Manifest:
        return Manifest.model_validate_json(self.input("index", "manifest.json").read_bytes())

    @cached_property
    def records(self) -> dict[str, ScanRecord]:
        return RECORDS.validate_json(self.input("preprocess", RECORDS_FILE).read_bytes())

    @cached_property
    def output(self) -> Path:
        """The folder whose files `publish` stores."""
        return Path(mkdtemp(dir=self.scratch))

    def result_of(self, step_name: str) -> Result:
        return self.results[self.step.needs[step_name]]

    def input(self, step_name: str, file: str) -> Path:
        return self.result_of(step_name).files.fetch(self.store, self.scratch, file) / file

    def publish(self, summary: BaseModel | None = None) -> None:
        files = self.results.upload(self.step.key, self.output)
        self.results.publish(self.step.key, summary or RootModel({}), files)

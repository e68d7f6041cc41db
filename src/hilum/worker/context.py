"""The context of a running step: its spec, its inputs and its output folder."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp

from pydantic import BaseModel, RootModel

from hilum.datasets.manifest import RECORDS, RECORDS_FILE, Manifest, ScanRecord
from hilum.pipeline.results import ResultStore, StepResult
from hilum.pipeline.step import Step
from hilum.pipeline.summaries import IndexSummary
from hilum.runs.folder import RunFolder
from hilum.spec.run import RunSpec
from hilum.store import Store
from hilum.task import Task, find_task
from hilum.worker.scan_files import ScanFiles


@dataclass
class Context:
    folder: RunFolder
    step: Step
    scratch: Path
    shard: int = 0
    only_gathers: bool = False  # the cached results of scans, and works on none

    @property
    def store(self) -> Store:
        return self.folder.store

    @cached_property
    def spec(self) -> RunSpec:
        spec = self.folder.run().spec
        if spec.promotion and "index" in self.step.needs:
            indexed = IndexSummary.model_validate(self.load_result("index").summary)
            return spec.without_warm_start() if indexed.starts_afresh else spec
        return spec

    @cached_property
    def task(self) -> Task:
        """The run's own task, or that of the model which the step applies."""
        return find_task(self.step.arguments["task"] if self.step.applies_model else self.spec.task)

    @cached_property
    def results(self) -> ResultStore:
        return ResultStore(self.store)

    @cached_property
    def scan_files(self) -> ScanFiles:
        return ScanFiles(self.results)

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

    def load_result(self, step_name: str) -> StepResult:
        return self.results[self.step.needs[step_name]]

    def input(self, step_name: str, file: str) -> Path:
        return self.load_result(step_name).files.fetch(self.store, self.scratch, file) / file

    def publish(self, summary: BaseModel | None = None) -> None:
        files = self.results.upload(self.step.key, self.output)
        self.results.publish(self.step.key, summary or RootModel({}), files)

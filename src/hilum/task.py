"""What a task is: the protocols that its folder implements, and the table that registers it.

Each protocol has a module of its own in the folder, which is imported only when it is first used.
So a container image needs only the libraries of the steps that it runs.
"""

from __future__ import annotations

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, TypeVar

from hilum.errors import RefusalError
from hilum.pipeline.summaries import ReviewSummary

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping, Sequence, Set
    from pathlib import Path

    import torch

    from hilum.autoconfig.choices import Proposal
    from hilum.autoconfig.fingerprint import Evidence, Fingerprint
    from hilum.autoconfig.hardware import Hardware
    from hilum.datasets.listing import Listing, SourceMetadata
    from hilum.datasets.manifest import Case, Fold, Manifest, PredictionRecord, ScanRecord
    from hilum.datasets.splits import SplitCheck
    from hilum.evaluation.test_set import TestSet
    from hilum.formats.result_table import ResultTable
    from hilum.formats.writers import OutputCase
    from hilum.imaging.drawn_mask import MaskInput
    from hilum.imaging.io.in_memory import ScanInput
    from hilum.imaging.stacks import Masker
    from hilum.inference.predictor import Predictor
    from hilum.models.bundle import Bundle
    from hilum.models.card import Card, Lineage, Trained
    from hilum.pipeline.common_steps import Outline
    from hilum.pipeline.step import Step
    from hilum.pipeline.summaries import Summaries
    from hilum.report.context import ReportContext
    from hilum.scoring.bootstrap import Interval
    from hilum.scoring.breakdown import Measure
    from hilum.scoring.comparison import ScoredScan
    from hilum.scoring.metric import Metric
    from hilum.spec.data import Source
    from hilum.spec.resources import Resources
    from hilum.spec.run import RunSpec, TrainingRun
    from hilum.spec.task import TaskSpec
    from hilum.store import Store
    from hilum.training.history import SweepEntry
    from hilum.training.loop import Objective
    from hilum.worker.context import Context


class Sample(Protocol):
    """A scan as the task's networks take it."""

    def save(self, folder: Path) -> None: ...


class Prediction(Protocol):
    """A model's output for one scan."""

    @property
    def notes(self) -> list[str]:
        """Remarks that a user should read, such as how the scan was resampled."""

    @property
    def summary(self) -> str:
        """The result in a few words."""

    def details(self) -> dict[str, Any]:
        """Return the fields that `hilum predict --json` adds for the scan."""

    def save(self, folder: Path) -> dict[str, Any]:
        """Write any large arrays to `folder`, and return the rest as JSON values."""


SettingsT = TypeVar("SettingsT", bound="TaskSpec", contravariant=True)
CardT = TypeVar("CardT", bound="Card", contravariant=True)
SampleT = TypeVar("SampleT", bound=Sample)
PredictionT = TypeVar("PredictionT", bound=Prediction)
ResultT = TypeVar("ResultT")
ReportedT = TypeVar("ReportedT", contravariant=True)


class Revision(NamedTuple):
    """A plan's steps after the choices that a person may make while the run goes on."""

    steps: list[Step]
    review: ReviewSummary | None = None
    awaited: str | None = None  # what a person must do before the run can go on


class Plan(Protocol[SettingsT]):
    """The steps of a run, and how much work they are. It may not import NumPy."""

    METRIC: ClassVar[Metric]
    STEPS_STAGING_A_FOLD: ClassVar[tuple[str, ...]] = ()  # kinds that copy all its scans at once

    def steps(self, run: TrainingRun, index: Step, outline: Outline) -> list[Step]:
        """Return every step after `index`, each after those that it needs."""

    def revise(self, settings: SettingsT, steps: list[Step], summaries: Summaries) -> Revision:
        """Apply the settings that may change while a run goes on."""
        return Revision(steps)

    def label_names(self, settings: SettingsT, manifest: Manifest) -> list[str]:
        """Return the names of what the run's model will tell apart."""
        return []

    def scans_at_once(self, settings: SettingsT) -> int | None:
        """Return how many scans a training reads at a time, or None if it may read any."""
        return None

    def patch_size(self, settings: SettingsT) -> list[int] | None:
        """Return the size of a training sample, if that is not set by preprocessing."""
        return None

    def mined_scans(self, settings: SettingsT, model: str, fold: Fold) -> int:
        """Return how many training scans are searched for hard examples after an epoch."""
        return 0

    def scans_read(self, step: Step, fold: Fold) -> list[str]:
        """Return the scans that one of the task's own steps works through."""
        return fold.test

    def stores_each_scan(self, step: Step) -> bool:
        """Tell whether the output of one of the task's own steps grows with its scans."""
        return False


class Preparer(Protocol):
    """The preprocessing that turns a scan's files into a sample, for training and prediction."""

    @property
    def settings(self) -> object:
        """All the settings that shape a sample, for keys."""

    def read(self, image: ScanInput) -> Any:
        """Read a scan once for both `prepare` and `Outputs.measure`, if the task measures."""
        return image

    def prepare(self, image: ScanInput, mask: MaskInput | None) -> tuple[Sample, ScanRecord]:
        """Read and prepare one scan, or raise RefusalError. It also takes what `read` returns."""

    def cache_inputs(self, case: Case) -> object:
        """Return all that a case's sample depends on."""
        return self.settings, case.fingerprint

    def check(self, context: Context, cases: list[Case], records: dict[str, ScanRecord]) -> None:
        """Add the refusals and notes that depend on labels or on other scans to `records`."""
        return


class Data(Protocol[SettingsT, CardT]):
    """Listing sources and preparing scans, in the preprocess image."""

    # True if a model can predict on the scans of any run of its task, however they were prepared.
    SHARES_PREPARED_SCANS: ClassVar[bool] = False

    def list_for_training(
        self, settings: SettingsT, source: Store, spec: Source, known: SourceMetadata
    ) -> Listing:
        """List a source's cases with their labels."""

    def has_labels(self, card: CardT, source: Store, spec: Source) -> bool:
        """Tell whether a source has labels that a model could be scored against."""

    def list_for_prediction(
        self, source: Store, spec: Source, known: SourceMetadata, *, labelled: bool
    ) -> Listing:
        """List a source's cases for an existing model."""

    def reconcile_sources(self, cases: dict[str, Case]) -> list[str]:
        """Check the cases of several sources against each other. Return notes."""
        return []

    def split_check(self, label_names: list[str]) -> SplitCheck:
        """Return the test for what a training, validation or test set must hold."""

    def training_preparer(self, settings: SettingsT) -> Preparer: ...

    def prediction_preparer(self, card: CardT) -> Preparer: ...


class Autoconfig(Protocol):
    """Recognising the task's data and choosing settings for it, in `hilum init`."""

    def find_evidence(self, source: Store, spec: Source, known: SourceMetadata) -> Evidence:
        """Tell how clearly a source has this task's labels. What is read may go into `known`."""

    def justify(self, data: Fingerprint) -> str:
        """Say why the data is for this task, or raise RefusalError with why it is not."""

    def propose(self, data: Fingerprint, hardware: Hardware) -> Proposal:
        """Choose the settings of the task's own block, and of `training`."""


@dataclass(frozen=True)
class TrainingSetup:
    objective: Objective
    make_card: Callable[[Lineage], Card]
    rate_factor: float = 1
    builds_on: Sequence[Trained] = ()  # besides the lung model and the warm start
    kept_out: Sequence[Case] = ()  # whose copies were left out of training
    score_noise: float = 0  # an earlier epoch is kept only if it validates better by more than this


class Training(Protocol):
    """Training one model on one fold, in the train image."""

    def split_check(self, context: Context) -> SplitCheck:
        """Return the test for what the accepted training and validation scans must hold."""

    def before_launch(self, context: Context) -> None:
        """Fetch what all the training's processes share."""
        return

    def set_up(self, context: Context, start: Bundle[Card] | None) -> TrainingSetup:
        """Build the network and its data, in each process. `start` has its first weights."""

    def set_up_benchmark(self, spec: RunSpec, folder: Path) -> Objective:
        """Build the first model's training on generated data, which it writes to a new `folder`."""
        raise RefusalError(f"There is no benchmark for {spec.task}.")


class Inference(Protocol[SampleT]):
    """Applying a model, in the ensemble image."""

    def open(self, folder: Path) -> SampleT:
        """Open a saved sample."""

    def load(
        self, bundle: Bundle[Card], device: torch.device, resources: Resources
    ) -> Callable[[SampleT, bool], Prediction]:
        """Return the model as a function of a sample, and of whether to explain the result."""

    def load_masker(self, bundle: Bundle[Card], device: torch.device) -> Masker:
        """Return a model whose card says `finds_lungs` as a function that masks the lungs."""
        raise RefusalError(f"A model for {bundle.card.task} cannot find lungs.")

    def mask_lungs(
        self, sample: SampleT, masker: Masker, settings: Any
    ) -> tuple[SampleT, list[str]]:
        """Apply a lung model to a sample, by the task's `preprocessing`. Return notes too."""
        return sample, []

    def check_masked(self, context: Context, case: Case, record: ScanRecord) -> None:
        """Add notes on labels that the lung mask leaves out to `record`."""
        return


class Outputs(Protocol[CardT, PredictionT]):
    """The files that predictions are written to, in the preprocess image."""

    ACTIVITY: ClassVar[str]  # for the progress bar
    WRITERS: ClassVar[tuple[str, ...]] = ()  # those that always run
    OWN_WRITERS: ClassVar[
        dict[str, str]
    ] = {}  # those that stand in for another task's, by its name
    NO_DETAILS: ClassVar[dict[str, Any]] = {}  # the JSON fields of a scan without a result
    OVERVIEW: ClassVar[tuple[str, ...]] = ()  # the files that `build_overview` may make
    MEASURES: ClassVar[bool] = False  # whether a prediction needs `measure`

    def list_inputs(
        self, inputs: Sequence[str], out: Path | None, results: Set[Path]
    ) -> list[OutputCase]:
        """List the cases that `hilum predict` is given, but for its earlier `results` in `out`."""

    def name_cases(self, manifest: Manifest) -> dict[str, OutputCase]:
        """Name a run's cases, by id, as if its sources were given to `hilum predict`."""

    def load_prediction(self, card: CardT, record: PredictionRecord, folder: Path) -> PredictionT:
        """Read back what `Prediction.save` stored."""

    def measure(
        self,
        card: CardT,
        prediction: PredictionT,
        scan: Any,
        record: ScanRecord,
        threshold: float | None,
    ) -> PredictionT:
        """Complete a prediction from the scan's own voxels, as `Preparer.read` returns them."""
        return prediction

    def build_overview(self, digest: str, scans: Sequence[Mapping[str, Any]]) -> dict[str, str]:
        """Return the files about all scans by name, given each scan's JSON fields."""
        return {}

    def table(self, card: CardT) -> ResultTable | None:
        """Return the table of all cases' results, if the task has one."""
        return None

    def rows(self, case: OutputCase, prediction: PredictionT) -> str:
        """Return a case's lines of that table."""
        return ""


class Evaluation(Protocol[ResultT]):
    """Scoring, with NumPy alone. A result is the part of a prediction that is scored.

    A refused scan has no result, and counts as missed.
    """

    APPLIED_MODEL: ClassVar[str] = "model"  # what a prediction run's scores call its model

    def final_model(self, context: Context) -> tuple[Bundle[Card], Mapping[str, ResultT]]:
        """Join the trained networks into one model, and return it with its test results."""

    def trained_results(self, context: Context) -> dict[str, Mapping[str, ResultT]]:
        """Load the test results of each model of a training run, by name and scan."""

    def result_from(self, record: PredictionRecord) -> ResultT:
        """Take the result from what `Prediction.save` returned."""

    def score_scans(
        self, test_set: TestSet, results: Mapping[str, ResultT]
    ) -> dict[str, ScoredScan]:
        """Score each test scan, for a paired comparison with another model."""

    def headline(
        self, test_set: TestSet, results: Mapping[str, ResultT]
    ) -> tuple[float, Interval | None]:
        """Return the task's metric and its 95% confidence interval."""


class Reporter(Protocol[ReportedT]):
    """The report, in the evaluate image."""

    def report(
        self, test_set: TestSet, models: Mapping[str, Mapping[str, ReportedT]], run: ReportContext
    ) -> tuple[str, dict[str, Any]]:
        """Return the HTML report and the metrics, and write any tables to the step's output.

        The metrics hold METRIC's key, the same with `_ci`, and `refused_test_scans`. Below
        `models` they hold the first two again for each model.
        """

    def list_measures(self, test_set: TestSet, scans: Mapping[str, ScoredScan]) -> list[Measure]:
        """Return what to break down by group, if that is not the mean of the scans' `scores`."""
        return []

    def describe_models(self, test_set: TestSet, trainings: Sequence[SweepEntry]) -> Iterable[str]:
        """Return the methods paragraph's sentences on preprocessing and on each network."""
        return []

    def describe_final_model(self, test_set: TestSet) -> Iterable[str]:
        """Return its sentences on how the trained networks became the model that is scored."""
        return []

    def describe_scoring(self, test_set: TestSet) -> Iterable[str]:
        """Return its sentences on the task's metric. A prediction run has only these."""
        return []


@dataclass(frozen=True)
class Task:
    """A folder of `hilum.tasks`, named as its block in the spec."""

    name: str
    methods: tuple[str, ...] = ()  # that `hilum predict` takes in place of a trained model

    @property
    def plan(self) -> Plan[Any]:
        plan: Plan[Any] = self._load("plan", "PLAN")
        return plan

    @property
    def card(self) -> type[Card]:
        card: type[Card] = self._load("card", "CARD")
        return card

    @property
    def data(self) -> Data[Any, Any]:
        data: Data[Any, Any] = self._load("data", "DATA")
        return data

    @property
    def autoconfig(self) -> Autoconfig:
        autoconfig: Autoconfig = self._load("autoconfig", "AUTOCONFIG")
        return autoconfig

    @property
    def training(self) -> Training:
        training: Training = self._load("training", "TRAINING")
        return training

    @property
    def inference(self) -> Inference[Any]:
        inference: Inference[Any] = self._load("inference", "INFERENCE")
        return inference

    @property
    def outputs(self) -> Outputs[Any, Any]:
        outputs: Outputs[Any, Any] = self._load("outputs", "OUTPUTS")
        return outputs

    @property
    def evaluation(self) -> Evaluation[Any]:
        evaluation: Evaluation[Any] = self._load("evaluation", "EVALUATION")
        return evaluation

    @property
    def reporter(self) -> Reporter[Any]:
        reporter: Reporter[Any] = self._load("report", "REPORTER")
        return reporter

    def own_step(self, kind: str) -> Callable[[Context], None]:
        """Return the function that does a kind of step which only this task has."""
        step: Callable[[Context], None] = self._load(f"steps.{kind}", kind)
        return step

    def method(self, name: str) -> Predictor:
        """Return one of `methods`, which need no training."""
        predictor: Predictor = self._load("methods", "METHODS")[name]
        return predictor

    def _load(self, module: str, name: str) -> Any:
        return getattr(import_module(f"hilum.tasks.{self.name}.{module}"), name)


# A run's metrics are headed by the first task's metric that they hold. Segmentation reports an
# accuracy too, so it comes before classification.
TASKS = [
    Task("detection"),
    Task("segmentation", methods=("graph-cut",)),
    Task("classification"),
]


def find_task(name: str) -> Task:
    for task in TASKS:
        if task.name == name:
            return task
    raise RefusalError(f"That model is for {name}, which needs a newer Hilum. Upgrade to use it.")


def task_card(bundle: Bundle[Card]) -> Card:
    """Return the card of a model that can predict, as its task's own type."""
    card = bundle.of(find_task(bundle.card.task).card).card
    if not card.is_complete:
        raise RefusalError("That file is one member. Give the model that `hilum status` names.")
    return card

"""The report of a detection run: one HTML file that needs no network."""

import io
import math
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined
from ruamel.yaml import YAML

from hilum.datasets.manifest import Manifest
from hilum.report.pictures import SIDE_MM, ScanLender, galleries
from hilum.report.plots import froc_plot, training_plot
from hilum.report.scan_table import ScanRow
from hilum.scoring.candidates import DECISION_THRESHOLD, CandidateScore
from hilum.scoring.froc import Froc, FrocScore
from hilum.scoring.matching import ScanOutcome
from hilum.spec.run import RunSpec
from hilum.training.history import History


@dataclass(frozen=True)
class ScoredModel:
    outcomes: dict[str, ScanOutcome]
    score: FrocScore
    proposals: FrocScore | None = None  # an ensemble has no stages of its own
    candidates: CandidateScore | None = None


@dataclass(frozen=True)
class Training:
    model: str
    fold: str
    rate: float
    chosen: bool
    history: History


@dataclass(frozen=True)
class Evaluation:
    spec: RunSpec
    models: dict[str, ScoredModel]
    final: str
    trainings: list[Training]
    manifest: Manifest
    scans: list[ScanRow]
    provenance: dict[str, str]

    @property
    def refused_test_scans(self) -> int:
        tested = self.models[self.final].outcomes
        return sum(1 for scan in self.scans if not scan.accepted and scan.id in tested)


def render(run: Evaluation, lend: ScanLender) -> str:
    final = run.models[run.final]
    curves = {name: Froc(list(model.outcomes.values())) for name, model in run.models.items()}
    readable = {
        s.id: final.outcomes[s.id] for s in run.scans if s.accepted and s.id in final.outcomes
    }
    threshold = final.score.thresholds["1"]
    histories = {
        model.name: [
            (f"rate {t.rate:g}", t.history) for t in run.trainings if t.model == model.name
        ]
        for model in run.spec.detection.models
    }

    pages = Environment(
        loader=PackageLoader("hilum.report"), autoescape=True, undefined=StrictUndefined
    )
    pages.filters["share"] = lambda value: "none" if value is None else f"{value:.3f}"
    return pages.get_template("detection.html").render(
        run=run,
        score=final.score,
        froc_plot=froc_plot(curves, banded=run.final),
        training_plots={name: training_plot(lines, "CPM") for name, lines in histories.items()},
        galleries=galleries(readable, math.inf if threshold is None else threshold, lend),
        side_mm=SIDE_MM,
        decision_threshold=DECISION_THRESHOLD,
        spec_yaml=_as_yaml(run.spec),
    )


def _as_yaml(spec: RunSpec) -> str:
    text = io.StringIO()
    YAML().dump(spec.recipe(), text)
    return text.getvalue()

"""The page on which a person compares heat maps and picks the layers to fuse."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from hilum.report.templating import render_page
from hilum.spec.run import TrainingRun
from hilum.tasks.classification.explanation import Explanation
from hilum.tasks.classification.overlays import as_jpeg_uri, draw_overlay


@dataclass(frozen=True)
class Panel:
    model: str
    fold: str
    explanation: Explanation
    arrays: Mapping[str, NDArray[Any]]  # pixelsN, heatN and perhaps lesionN, for case N

    def pictures(self, case: int, layers: list[str]) -> list[str]:
        """Return the slice, and then each layer's heat map on it, as data URIs."""
        pixels, lesion = self.arrays[f"pixels{case}"], self.arrays.get(f"lesion{case}")
        by_layer = dict(zip(self.explanation.layers, self.arrays[f"heat{case}"], strict=True))
        heats = [None, *(by_layer[layer] / 255 for layer in layers)]
        return [as_jpeg_uri(draw_overlay(pixels, heat, lesion)) for heat in heats]


def render(
    run: TrainingRun,
    panels: list[Panel],
    patients: Mapping[str, str],
    spec_uri: str,
    store_uri: str,
) -> str:
    namespace = ["--namespace", run.metadata.namespace] if run.metadata.namespace else []
    patch = ["kubectl", "patch", "trainingrun", run.metadata.name, *namespace, "--type=merge"]
    return render_page(
        Path(__file__).with_name("templates") / "review.html",
        run=run,
        panels=panels,
        patients=patients,
        has_folds=any(panel.fold != "holdout" for panel in panels),
        patch_command=shlex.join(patch),
        run_command=shlex.join(["hilum", "run", spec_uri, "--store", store_uri]),
    )

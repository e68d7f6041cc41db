"""Hilum trains and evaluates medical-imaging models.

The names below are its public Python API. Each is imported when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hilum.api import compare as compare
    from hilum.api import load_model as load_model
    from hilum.api import run as run
    from hilum.api import score_marks as score_marks
    from hilum.errors import HilumError as HilumError
    from hilum.errors import RefusalError as RefusalError
    from hilum.formats.annotations import AnnotatedSource as AnnotatedSource
    from hilum.formats.annotations import AnnotationReader as AnnotationReader
    from hilum.formats.annotations import Annotations as Annotations
    from hilum.formats.annotations import Outline as Outline
    from hilum.formats.writers import OutputCase as OutputCase
    from hilum.formats.writers import Writer as Writer
    from hilum.imaging.geometry import Marks as Marks
    from hilum.imaging.geometry import Spheres as Spheres
    from hilum.inference.model import Model as Model
    from hilum.tasks.classification.prediction import ClassPrediction as ClassPrediction
    from hilum.tasks.detection.findings.records import Finding as Finding
    from hilum.tasks.detection.nn.backbone_plugins import DetectionBackbone as DetectionBackbone
    from hilum.tasks.detection.prediction import Nodules as Nodules
    from hilum.tasks.segmentation.prediction import PredictedMask as PredictedMask

__version__ = "0.1.0"

_MODULES = {
    "compare": "api",
    "load_model": "api",
    "run": "api",
    "score_marks": "api",
    "HilumError": "errors",
    "RefusalError": "errors",
    "Model": "inference.model",
    "Marks": "imaging.geometry",
    "Spheres": "imaging.geometry",
    "Finding": "tasks.detection.findings.records",
    "Nodules": "tasks.detection.prediction",
    "ClassPrediction": "tasks.classification.prediction",
    "PredictedMask": "tasks.segmentation.prediction",
    "DetectionBackbone": "tasks.detection.nn.backbone_plugins",
    "AnnotatedSource": "formats.annotations",
    "AnnotationReader": "formats.annotations",
    "Annotations": "formats.annotations",
    "Outline": "formats.annotations",
    "OutputCase": "formats.writers",
    "Writer": "formats.writers",
}

if not TYPE_CHECKING:  # so that a type checker still notices a misspelt name

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'hilum' has no attribute '{name}'")
        return getattr(import_module(f"hilum.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*_MODULES, "__version__"]

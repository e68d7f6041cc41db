"""Choosing a classifier's settings: the CPU or GPU recipe of jobs/, scaled to the data."""

from functools import partial
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hilum.autoconfig.choices import Choice, Proposal
from hilum.autoconfig.fingerprint import Evidence, Fingerprint
from hilum.autoconfig.hardware import Hardware
from hilum.autoconfig.slices import choose_epoch_length, choose_size
from hilum.datasets.layouts.folder_names import split_folders
from hilum.datasets.layouts.prediction_sources import has_classes
from hilum.datasets.listing import SourceMetadata
from hilum.datasets.manifest import Case
from hilum.errors import RefusalError, list_few, pluralise
from hilum.imaging.diffusion import GRADIENT_SUFFIXES
from hilum.imaging.drawn_mask import MaskInput
from hilum.imaging.io.images import is_image
from hilum.imaging.io.nifti import read_nifti_grid
from hilum.imaging.io.reading import clamp_if_ct
from hilum.imaging.io.stack_files import read_stack
from hilum.spec.classification import Classification, Preprocessing
from hilum.spec.data import Source
from hilum.store import Store
from hilum.task import Autoconfig
from hilum.tasks.classification.blanking import shows_chest
from hilum.tasks.classification.slicing import make_slices

VOLUMES_EXAMINED = 5
FEWEST_PATIENTS_PER_CLASS = 3  # one each for training, validation and test
LUNG_WINDOW_HU = [-1350, 150]
PASSES_PER_EPOCH = 2  # over the slices
GPU_BATCH = 32
CPU_SIZE, GPU_SIZE = 128, 224
SAMPLES_PER_GPU = 16
WEIGHTS = "Their weights are downloaded; without internet, give each model a file in `weights`."


class Examined(NamedTuple):
    side: int
    slices: int
    is_ct: bool
    middle: NDArray[np.uint8]  # slice, as the networks would see it


class ClassificationAutoconfig(Autoconfig):
    def find_evidence(self, source: Store, spec: Source, known: SourceMetadata) -> Evidence:
        if has_classes(source, spec, classes=()):
            return Evidence.TABLE
        folders = {folder for key in known for folder in split_folders(key)}
        return Evidence.FOLDER_NAMES if has_classes(source, spec, folders) else Evidence.NONE

    def justify(self, data: Fingerprint) -> str:
        classes = data.manifest.classes
        for label in classes:
            patients = {case.patient for case in data.cases if case.label == label}
            if len(patients) < FEWEST_PATIENTS_PER_CLASS:
                raise RefusalError(
                    f"As a class, {label} would have only {pluralise(len(patients), 'patient')}. "
                    "If the folders are patients and not classes, add the label files."
                )
        return f"Classification, as the images are sorted into {list_few(classes, 10)}."

    def propose(self, data: Fingerprint, hardware: Hardware) -> Proposal:
        settings = data.spec.block(Classification).preprocessing
        middle = {"size_pixels": CPU_SIZE, "slices": "all", "most_slices": 1}
        images = data.examine(
            VOLUMES_EXAMINED, partial(_examine, settings.model_copy(update=middle))
        )
        sides, largest = [image.side for image in images], GPU_SIZE if hardware.gpus else CPU_SIZE
        size = choose_size("classification.preprocessing.sizePixels", sides, largest, hardware)
        choices = [size]
        is_chest = shows_chest([image.middle for image in images])
        if is_chest or all(image.is_ct for image in images):
            reason = "The images are CT, so this is a lung window. Change it for other organs."
            choices.append(Choice("classification.preprocessing.window", LUNG_WINDOW_HU, reason))
        if is_chest:  # and not a crop, in which a nodule would be taken for the body
            reason = "What lies around the body can give the class away, so it is hidden."
            choices.append(Choice("classification.preprocessing.bodyMask", True, reason))

        per_volume = fmean(min(image.slices, settings.most_slices) for image in images)
        slices = round(sum(_count_pictures(case) or per_volume for case in data.cases))
        choices += [*_choose_models(hardware), *_choose_schedule(slices, hardware)]
        return Proposal(choices, SAMPLES_PER_GPU * (GPU_SIZE / size.value) ** 2)


AUTOCONFIG = ClassificationAutoconfig()


def _count_pictures(case: Case) -> int:
    return sum(1 for key in case.files if is_image(key) and key != case.mask)


def _examine(
    settings: Preprocessing, case: Case, image: list[Path], mask: MaskInput | None
) -> Examined:
    if any(path.name.lower().endswith(GRADIENT_SUFFIXES) for path in image):
        *sides, slices = read_nifti_grid(image[0]).size
        return Examined(max(sides), slices, is_ct=False, middle=np.zeros((1, 8, 8), np.uint8))
    stack = read_stack(image, is_ct=False).stack
    slices, *sides = stack.shape
    is_ct = clamp_if_ct(stack.values) is not None
    pixels = make_slices(image, None, settings).pixels
    return Examined(max(sides), slices, is_ct, middle=pixels[len(pixels) // 2])


def _choose_models(hardware: Hardware) -> list[Choice]:
    if hardware.gpus:
        models = [model.model_dump(exclude_defaults=True) for model in Classification().models]
        return [Choice("classification.models", models, f"Three pretrained networks. {WEIGHTS}")]
    models = [
        {"name": "resnet", "backbone": "resnet18.a1_in1k", "fineTune": False},
        {"name": "densenet", "backbone": "densenet121.ra_in1k", "fineTune": False},
        {"name": "vgg", "backbone": "vgg16.tv_in1k", "fineTune": False},
    ]
    reason = f"Three pretrained networks, which stay frozen to suit a CPU. {WEIGHTS}"
    return [Choice("classification.models", models, reason)]


def _choose_schedule(slices: int, hardware: Hardware) -> list[Choice]:
    if not hardware.gpus:
        return []
    choices = choose_epoch_length(slices, PASSES_PER_EPOCH, GPU_BATCH, (50, 500), hardware)
    return [*choices, Choice("training.epochs", 40)]

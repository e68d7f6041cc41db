"""What a folder's name tells: whether it holds images or masks, which set, or which patient."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from hilum.datasets.manifest import Case, Part

PARTS: dict[str, Part] = {
    "train": "training",
    "training": "training",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "test": "test",
    "testing": "test",
}
LUNA16_MASKS = "seg-lungs-luna16"
MASK_WORD = r"(?:masks?|segs?|segmentations?|labels?|gt)"
IMAGE_WORD = r"(?:images?|imgs?|imaging|scans?|volumes?|ct)"
# Few prefixes count, as a folder such as smith_ct tells the patient.
PREFIX = rf"(?:([23]d|lungs?|{'|'.join(PARTS)})[-_ ])?"
MASK_FOLDER = re.compile(rf"{PREFIX}{MASK_WORD}(?:tr|ts)?|{LUNA16_MASKS}")
IMAGE_FOLDER = re.compile(rf"{PREFIX}{IMAGE_WORD}(?:tr|ts)?|subset\d+")


class Place(NamedTuple):
    part: Part | None = None
    patient: str = ""


def places_of(cases: Iterable[Case]) -> dict[str, Place]:
    """By id, from [SPLIT/][PATIENT/]FILE below any folders that all share."""
    paths = {case.id: telling_folders(case.files[0]) for case in cases if case.files}
    while all(paths.values()) and len({folders[0] for folders in paths.values()}) == 1:
        paths = {scan: folders[1:] for scan, folders in paths.items()}
    places = {}
    for scan, folders in paths.items():
        part = PARTS[folders.pop(0).lower()] if folders and folders[0].lower() in PARTS else None
        places[scan] = Place(part, *folders[:1])
    return places


def telling_folders(key: str) -> list[str]:
    """Its folders, less those that only tell images from masks: test_images becomes test."""
    telling = []
    for folder in folders_of(key):
        if not (role := role_of(folder.lower())):
            telling.append(folder)
        elif role[1] in PARTS:
            telling.append(role[1])
    return telling


def folders_of(key: str) -> list[str]:
    return key.split("/")[:-1]


def role_of(folder: str) -> re.Match[str] | None:
    return MASK_FOLDER.fullmatch(folder) or IMAGE_FOLDER.fullmatch(folder)

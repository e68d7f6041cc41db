"""The data that a network was trained or validated on, as hashes that hide the ids."""

import hashlib
import json
from bisect import bisect_left
from collections.abc import Callable, Iterable
from typing import Self

import numpy as np
from pydantic import BaseModel, Field, field_validator

from hilum.datasets.manifest import Case
from hilum.datasets.patient_ids import canonical_id

HASH_DIGITS = 16  # few, as a model may list very many images


class SeenData(BaseModel):
    """One training's patients, scan ids and file contents."""

    salt: str  # made from all the ids, so it identifies them, and a rerun gives the same file
    hashes: bytes = Field(repr=False)  # sorted 64-bit numbers, little-endian

    @field_validator("hashes", mode="before")
    @classmethod
    def _pack(cls, hashes: bytes | list[str]) -> bytes:
        if isinstance(hashes, bytes):
            return hashes
        return np.sort(np.frombuffer(bytes.fromhex("".join(hashes)), ">u8").astype("<u8")).tobytes()

    @classmethod
    def from_ids(
        cls, patients: Iterable[str], scans: Iterable[str], contents: Iterable[str]
    ) -> Self:
        entries = sorted(_entries(patients, scans, contents))
        salt = _hash("", json.dumps(entries))
        return cls.model_validate({"salt": salt, "hashes": [_hash(salt, e) for e in entries]})


def content_id(case: Case) -> str:
    """Identify a case's files whatever their names."""
    return case.image_fingerprint[:HASH_DIGITS]


def make_seen_data_check(trainings: Iterable[SeenData]) -> Callable[[Case], bool]:
    """Return a test for whether any of the trainings had a case's patient, id or content."""
    by_salt = {one.salt: np.frombuffer(one.hashes, "<u8").data for one in trainings}

    def has_entry(salt: str, entry: str) -> bool:
        hashes, wanted = by_salt[salt], int(_hash(salt, entry), 16)
        place = bisect_left(hashes, wanted)
        return place < len(hashes) and hashes[place] == wanted

    def has_seen(case: Case) -> bool:
        contents = [content_id(case), case.etag_fingerprint[:HASH_DIGITS]]
        entries = _entries([case.patient, *case.aliases], [case.id], contents)
        return any(has_entry(salt, entry) for salt in by_salt for entry in entries)

    return has_seen


def _entries(patients: Iterable[str], scans: Iterable[str], contents: Iterable[str]) -> set[str]:
    kinds = {"patient": map(canonical_id, patients), "scan": scans, "content": contents}
    return {f"{kind}/{name}" for kind, names in kinds.items() for name in names if name}


def _hash(salt: str, entry: str) -> str:
    return hashlib.sha256(f"{salt}/{entry}".encode()).hexdigest()[:HASH_DIGITS]

"""A model file can be shared, and any change to it is noticed."""

import numpy as np
import pytest

from hilum.datasets.manifest import Case
from hilum.errors import RefusalError
from hilum.models.bundle import Bundle
from hilum.models.card import make_seen_check
from hilum.models.seen import SeenData
from hilum.spec.detection import Detector, Preprocessing
from hilum.tasks.detection.card import DetectionCard, TrainedDetector
from tests.support.seen import seen_among


@pytest.fixture
def file(tmp_path):
    member = TrainedDetector(
        detector=Detector(start_from="/home/smith/first.safetensors"),
        anchors_mm=[5],
        seen=[SeenData.from_ids(["004100", "MRN-77"], ["smith/chest"], [])],
        learning_rate=1,
        validation_score=1,
        fold="",
        trained_as="",
    )
    settings = Preprocessing(lung_mask="s3://smith/lungs.safetensors")
    card = DetectionCard(preprocessing=settings, members=[member], provenance={})
    Bundle(card, [{"weight": np.ones((2, 3), np.float32)}]).save(tmp_path / "model")
    return tmp_path / "model"


def test_it_shows_no_id_and_no_path(file):
    assert not [word for word in (b"004100", b"MRN", b"mrn", b"smith") if word in file.read_bytes()]


@pytest.mark.parametrize(
    ("scan", "patient", "is_seen"),
    [
        ("new", "MRN-77", True),
        ("new", "mrn-77", True),
        ("new", "4100", True),
        ("smith/chest", "other", True),
        ("new", "MRN-78", False),
        ("4100", "other", False),
    ],
)
def test_it_knows_whom_it_has_seen(file, scan, patient, is_seen):
    assert (
        make_seen_check(Bundle.load(file).card.members)(Case(id=scan, patient=patient)) == is_seen
    )


@pytest.mark.parametrize(
    ("old", "new"), [(b'"F32"', b'"I32"'), (b"[2,3]", b"[3,2]"), (b"0/weight", b"0/height")]
)
def test_an_altered_type_shape_or_name_is_refused(file, old, new):
    file.write_bytes(file.read_bytes().replace(old, new))
    with pytest.raises(RefusalError, match="damaged"):
        Bundle.load(file)


def test_what_was_seen_is_stored_once_and_outside_the_header(file):
    bundle, scans = Bundle.load(file), [f"slice-{n}" for n in range(5000)]
    member = bundle.card.members[0].model_copy(update={"seen": [SeenData.from_ids([], scans, [])]})
    card = bundle.card.model_copy(update={"members": [member] * 3})
    card = card.model_copy(update={"lung_model": card})
    Bundle(card, bundle.weights * 6).save(file)

    header_bytes = int.from_bytes(file.read_bytes()[:8], "little")
    assert header_bytes < 10_000
    assert file.stat().st_size - header_bytes < 8 * len(scans) + 1000
    Bundle.load(file).save(file)
    loaded = Bundle.load(file).of(DetectionCard).card
    for members in (loaded.members, loaded.lung_model.members):
        assert seen_among(members[2], [*scans, "slice-5000"]) == scans


def test_an_altered_list_of_what_was_seen_is_refused(file):
    hashes = Bundle.load(file).card.members[0].seen[0].hashes
    file.write_bytes(file.read_bytes().replace(hashes, bytes(len(hashes))))
    with pytest.raises(RefusalError, match="damaged"):
        Bundle.load(file)

from types import SimpleNamespace

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

from hilum.imaging.body import find_body, find_lungs
from hilum.spec.classification import Preprocessing
from hilum.tasks.classification.blanking import shows_chest
from hilum.tasks.classification.card import ClassificationCard
from hilum.tasks.classification.data import DATA, SlicePreparer
from hilum.tasks.classification.outputs import OUTPUTS
from hilum.tasks.classification.pooling import Pooling
from hilum.tasks.classification.prediction import ClassPrediction
from tests.support.chests import chest
from tests.support.images import chest_picture, planted

SETTINGS = Preprocessing(size_pixels=64, window=[-1350, 150], body_mask=True)


def prepared(tmp_path, picture):
    Image.fromarray(picture).save(tmp_path / "slice.png")
    return SlicePreparer(SETTINGS).prepare([tmp_path / "slice.png"], None)[0].pixels


def test_nothing_outside_the_body_reaches_the_networks(tmp_path):
    plain = chest_picture(np.random.default_rng(0), air=0)
    other = chest_picture(np.random.default_rng(0), air=110)
    other[:6, :6] = other[-2, 10:50] = 255  # a mark and the table
    assert np.array_equal(prepared(tmp_path, plain), prepared(tmp_path, other))
    assert (prepared(tmp_path, plain) < 100).mean() > 0.15


@pytest.mark.parametrize("window", [(-1350, 150), (-160, 240)])
@pytest.mark.parametrize("cut", [0, 26])
def test_the_body_keeps_its_lungs_in_any_window_and_field_of_view(window, cut):
    stack, parts = chest()
    plane = np.clip(stack.values[0, 40, :, cut:], *window) - window[0]
    body = find_body(plane)
    lungs = (parts.left | parts.right)[40, :, cut:]
    assert body[lungs].mean() > 0.97
    assert not body[parts.table[40, :, cut:]].any()
    assert find_lungs(plane, body)[lungs].mean() > 0.97


def test_chests_are_told_from_other_pictures():
    rng = np.random.default_rng(0)
    assert shows_chest([chest_picture(rng)[None]])
    assert not shows_chest([planted(rng, n % 2)[0][None] for n in range(10)])
    assert not shows_chest([np.zeros((1, 64, 64), np.uint8)])


def test_real_chests_are_told_from_real_brains(real_data):
    def read(pattern):
        files = sorted(real_data.glob(pattern))[::10]
        return [np.array(Image.open(file).convert("L"))[None] for file in files]

    assert shows_chest(read("pneumonia/NCP/*/*/*.png"))
    assert not shows_chest(read("glioma/images/*.png"))


def test_a_lung_window_does_not_whiten_a_volume_that_is_no_ct():
    values = np.random.default_rng(0).uniform(200, 900, (4, 64, 64))
    settings = SETTINGS.model_copy(update={"body_mask": False})
    slices, record = SlicePreparer(settings).prepare(sitk.GetImageFromArray(values), None)
    assert 100 < slices.pixels.mean() < 155
    assert "not Hounsfield" in " ".join(record.notes)


def test_a_released_model_keeps_its_window_on_such_a_volume():
    values = np.random.default_rng(0).uniform(200, 900, (4, 64, 64))
    settings = SETTINGS.model_copy(update={"body_mask": False})
    card = ClassificationCard(
        preprocessing=settings, classes=[], channels=1, mirror=True, members=[]
    )
    slices, _ = DATA.prediction_preparer(card).prepare(sitk.GetImageFromArray(values), None)
    assert slices.pixels.min() == 255


def test_the_table_names_the_slices_that_had_no_say():
    pooling = Pooling(attention=[0, 0, 0], scale=1, bias=[0, 0], by_scan=True)
    rows = np.array([[0.9, 0.1], [0.5, 0.5], [0.8, 0.2]])
    prediction = ClassPrediction(["well", "ill"], rows, ["3", "4", "5"], pooling=pooling)
    assert OUTPUTS.rows(SimpleNamespace(id="a"), prediction).startswith("a,well,3 5,4,")

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from dipy.data import get_fnames
from scipy.spatial.transform import Rotation

from hilum.errors import RefusalError
from hilum.imaging.diffusion import compute_tensor_maps, fit_maps
from hilum.spec.classification import Preprocessing
from hilum.tasks.classification.slicing import make_slices
from tests.support.images import diffusion_signal, gradients, write_series

SMALL = Preprocessing(size_pixels=32)


def graded_signal():
    """Diffusion grows along each axis at its own pace, so that any flip or swap shows."""
    x, y, z = np.indices((8, 8, 3))
    tensors = np.diag([1.2e-3, 4e-4, 3e-4]) * (1 + x / 9 + y / 20 + z / 30)[..., None, None]
    return diffusion_signal(tensors, *gradients())


@pytest.mark.parametrize("values", [(1.7, 0.3, 0.3), (1.2, 0.9, 0.3), (3, 3, 3)])
def test_maps_follow_from_known_eigenvalues(values):
    values, turn = np.array(values) * 1e-3, Rotation.random(rng=1).as_matrix()
    tensors = np.broadcast_to(turn @ np.diag(values) @ turn.T, (2, 2, 2, 3, 3))
    maps = compute_tensor_maps(diffusion_signal(tensors, *gradients()), *gradients())

    fa = np.sqrt(1.5 * np.sum((values - values.mean()) ** 2) / np.sum(values**2))
    expected = {"fa": fa, "md": values.mean(), "ad": values[0], "rd": values[1:].mean()}
    assert {name: maps[name][1, 1, 1] for name in maps} == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("name", ["small_64D", "small_101D"])
def test_awkward_real_series_give_the_values_of_brain(name):
    series, *gradient_files = get_fnames(name=name)
    maps = {k: sitk.GetArrayFromImage(v) for k, v in fit_maps(series, gradient_files).items()}
    assert 0.2 < np.median(maps["fa"]) < 0.6
    assert 4e-4 < np.median(maps["md"]) < 1.2e-3
    assert (maps["ad"] >= maps["rd"]).all()


def test_a_flipped_series_and_ready_made_maps_give_the_same_slices(tmp_path):
    paths = write_series(tmp_path / "plain", graded_signal(), *gradients())
    plain = make_slices(paths, None, SMALL)
    assert (plain.names, plain.pixels.shape) == (["0", "1", "2"], (3, 4, 32, 32))
    # NIfTI's x runs to the patient's right, which is the picture's left.
    assert plain.pixels[0, 1, 16, 0] > plain.pixels[0, 1, 16, -1]

    mirror = np.diag([-2.0, 2, 2, 1])
    flipped = write_series(tmp_path / "flipped", graded_signal()[::-1], *gradients(), mirror)
    assert np.array_equal(make_slices(flipped, None, SMALL).pixels, plain.pixels)

    files = []
    for name, image in fit_maps(paths[0], paths[1:]).items():
        files.append(tmp_path / f"dti_{name.upper()}.nii.gz")
        sitk.WriteImage(image * (1 if name == "fa" else 1000), files[-1])  # in µm²/ms
    assert np.allclose(make_slices(files, None, SMALL).pixels, plain.pixels, atol=1)
    with pytest.raises(RefusalError, match="no rd map"):
        make_slices(files[:3], None, SMALL)


def test_the_lesion_picks_the_slices(tmp_path):
    paths, settings = write_series(tmp_path / "dwi", graded_signal(), *gradients()), SMALL
    settings, mask = settings.model_copy(update={"slices": "lesion"}), np.zeros((8, 8, 3), np.uint8)
    mask[:2, :, 2] = 1
    nibabel.save(nibabel.Nifti1Image(mask, np.diag([2.0, 2, 2, 1])), tmp_path / "mask.nii")

    slices = make_slices(paths, tmp_path / "mask.nii", settings)
    assert slices.names == ["2"]
    assert slices.lesions[0, :, -4:].all()
    assert not slices.lesions[0, :, :20].any()
    with pytest.raises(RefusalError, match="needs a mask"):
        make_slices(paths, None, settings)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda b, g: (b[:-1], g), "21 volumes, but 20 b-values"),
        (lambda b, g: (b / 1000, g), "highest b-value is 1,.* in s/mm²"),
        (lambda b, g: (b * 1000, g), "in s/mm²"),
        (lambda b, g: (b * 1e6, g), "in s/mm²"),
        (lambda b, g: (b * 20, g), "diffusivity comes out at"),
        (lambda b, g: (b * 0 + 1000, g * 0), "no direction"),
        (lambda b, g: (b, g * 2), "length is not 1"),
        (lambda b, g: (b, g * np.nan), "length is not 1"),
        (lambda b, g: (b, np.tile(g[1], (21, 1))), "six directions"),
    ],
)
def test_gradients_that_cannot_be_right_are_refused(tmp_path, change, cause):
    with pytest.raises(RefusalError, match=cause):
        make_slices(
            write_series(tmp_path / "d", graded_signal(), *change(*gradients())), None, SMALL
        )

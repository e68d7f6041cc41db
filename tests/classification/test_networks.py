from collections import Counter

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

from hilum.errors import RefusalError
from hilum.spec.classification import Augmentation
from hilum.tasks.classification.nn.heat_maps import compute_layer_heat_maps
from hilum.tasks.classification.nn.network import ClassifierNetwork
from hilum.tasks.classification.nn.samples import BalancedDataset, EvaluationDataset, LabelledSlice
from hilum.tasks.classification.slices import PreparedSlices


@pytest.mark.parametrize(
    ("name", "count", "last"),
    [
        ("vgg16", 13, "features_28"),
        ("resnet18", 9, "layer4.1"),
        ("densenet121", 8, "features_denseblock4"),
    ],
)
def test_every_convolutional_block_is_a_layer(name, count, last):
    with torch.device("meta"):
        layers = list(ClassifierNetwork(name, 1, 2).blocks)
    assert (len(layers), layers[-1]) == (count, last)


@pytest.mark.parametrize(
    "name", ["test_efficientnet", "test_convnext", "test_vit", "test_mambaout"]
)
def test_other_families_give_heat_for_any_number_of_channels(name):
    member = ClassifierNetwork(name, 5, 3).eval()
    shares, heat = compute_layer_heat_maps(member, torch.rand(2, 5, 160, 160), torch.tensor([0, 2]))
    assert (shares.shape, heat.shape) == ((2, 3), (2, len(member.blocks), 160, 160))
    assert len(member.blocks) > 3
    assert 0 < heat.max() <= 1


def test_weights_come_from_a_file_that_fits(tmp_path):
    whole, file = timm.create_model("test_resnet").state_dict(), tmp_path / "w.safetensors"
    save_file(whole, file)
    loaded = ClassifierNetwork("timm/test_resnet.r160_in1k", 3, 2, file).backbone.state_dict()
    assert all(torch.equal(loaded[name], whole[name]) for name in loaded)
    with pytest.raises(RefusalError, match="do not fit"):
        ClassifierNetwork("test_efficientnet", 3, 2, file)
    with pytest.raises(RefusalError, match="nearest are resnet18"):
        ClassifierNetwork("resnt18", 3, 2)


def test_classes_and_patients_are_drawn_evenly(tmp_path):
    greys = np.array([0, 100, 200], np.uint8)
    PreparedSlices(np.broadcast_to(greys[:, None, None, None], (3, 1, 4, 4))).save(tmp_path)
    slices = [LabelledSlice("", tmp_path, 0, 0, "many")] * 50
    slices += [LabelledSlice("", tmp_path, 1, 0, "one"), LabelledSlice("", tmp_path, 2, 1, "rare")]
    drawn = BalancedDataset(EvaluationDataset(slices, 1), Augmentation(intensity=0), seed=0)
    counts = Counter(round(float(drawn[n]["images"].mean()) * 255) for n in range(400))
    assert counts == pytest.approx({0: 100, 100: 100, 200: 200}, abs=20)


def test_reading_a_layer_gives_its_output_in_both_views_and_runs_no_later_layer():
    member, images = ClassifierNetwork("test_resnet", 1, 2).eval(), torch.rand(2, 1, 32, 32)
    _, second, *_, last = member.blocks
    expected = [member.forward_with_layers(v, [second])[1][0] for v in (images, images.flip(-1))]
    member.blocks[last][0].register_forward_hook(lambda *_: pytest.fail("it ran"))
    (maps,) = member.read_layers(images, [second], mirror=True)
    torch.testing.assert_close(maps, torch.stack(expected, dim=1))

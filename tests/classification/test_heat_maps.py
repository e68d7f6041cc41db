import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from hilum.tasks.classification.nn.heat_maps import (
    compute_layer_heat_maps,
    fade_heat,
    measure_heat_on_lesion,
    scale_heat,
)
from hilum.tasks.classification.nn.network import ClassifierNetwork
from hilum.tasks.classification.nn.samples import as_images
from tests.support.images import planted


def batch(rng, labels):
    images, masks = zip(*(planted(rng, label) for label in labels), strict=True)
    return as_images(np.stack(images)[:, None], 1), np.stack(masks) > 0


def peaks_on_lesion(member, label=1):
    """The share of images, in the layer that the masks would suggest."""
    images, masks = batch(np.random.default_rng(1), [1] * 40)
    _, heat = compute_layer_heat_maps(member.eval(), images, torch.full([40], label))
    best = measure_heat_on_lesion(heat, torch.tensor(masks)).mean(dim=0).argmax()
    near = ndimage.binary_dilation(masks, np.ones((1, 5, 5)))
    return near.reshape(40, -1)[range(40), heat[:, best].flatten(1).argmax(dim=1)].mean()


def test_heat_peaks_on_a_planted_lesion_only_once_the_network_has_learnt_it():
    torch.manual_seed(0)
    untrained = [ClassifierNetwork("test_resnet", 1, 2) for _ in range(5)]
    assert np.mean([peaks_on_lesion(member) for member in untrained]) < 0.3

    member, rng, labels = untrained[0].train(), np.random.default_rng(0), torch.tensor([0, 1] * 8)
    optimiser = torch.optim.AdamW(member.parameters(), 0.003)
    for _ in range(80):
        optimiser.zero_grad()
        functional.cross_entropy(member(batch(rng, labels)[0]), labels).backward()
        optimiser.step()
    assert peaks_on_lesion(member) > 0.9
    assert peaks_on_lesion(member, label=0) < 0.3


def test_a_map_is_empty_unless_some_place_stands_out():
    spot = torch.zeros(1, 8, 8)
    spot[0, 2, 3] = 1
    assert scale_heat(50 * spot).max() == 1
    assert scale_heat(0.01 * spot).max() < 0.02
    assert scale_heat(torch.full((1, 8, 8), 50.0)).max() == 0
    faded = fade_heat(
        spot.expand(2, 8, 8), torch.tensor([[0.9, 0.1], [0.4, 0.6]]), torch.tensor([0, 0])
    )
    assert faded.amax(dim=(1, 2)).tolist() == [1, 0]

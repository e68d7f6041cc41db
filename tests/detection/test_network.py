import itertools

import numpy as np
import pytest
import torch

from hilum.detection.anchors import anchor_diameters_mm, decode, encode
from hilum.detection.losses import DetectionLoss
from hilum.detection.position_sensitive import pool
from hilum.detection.samples import Patches
from hilum.spec.detection import Anchors, Sampling
from hilum.training.batches import collate
from tests.support.scans import TINY, labelled_scans, random_network


def test_kmeans_finds_the_sizes_in_the_data():
    sizes_mm = np.repeat([4.0, 9.0, 25.0], [50, 20, 5]) * np.random.default_rng(0).uniform(
        0.95, 1.05, 75
    )
    assert anchor_diameters_mm(Anchors(), sizes_mm) == pytest.approx([4, 9, 25], rel=0.03)
    assert anchor_diameters_mm(Anchors(), np.array([7.0, 7.0])) == [7]
    assert anchor_diameters_mm(Anchors(kind="fixed"), sizes_mm) == [8, 16, 32]


def test_a_box_survives_its_coding():
    box, anchor = torch.tensor([3.0, -2, 9, 14]), torch.tensor([1.0, 1, 1, 6])
    assert torch.allclose(decode(encode(box, anchor), anchor), box)


def test_each_bin_pools_its_own_map_at_its_own_place():
    """Channels 0 to 2 hold each cell's position, and channel 3 the number of the map."""
    cell_mm = torch.tensor([2.0, 3.0, 4.0])
    cells = torch.cartesian_prod(*map(torch.arange, (20, 15, 10))).view(1, 20, 15, 10, 1, 3)
    numbers = torch.arange(27.0)[:, None].expand(1, 20, 15, 10, 27, 1)
    maps = torch.cat([((cells + 0.5) * cell_mm).expand(1, 20, 15, 10, 27, 3), numbers], dim=-1)

    pooled = pool(maps, torch.tensor([[[17.0, 21, 25, 12]]]), cell_mm, bins=3)[0, 0]
    bin_centres_mm = torch.tensor(list(itertools.product([13, 17, 21], [17, 21, 25], [21, 25, 29])))
    assert torch.allclose(pooled[:, :3], bin_centres_mm.float(), atol=1e-4)
    assert torch.allclose(pooled[:, 3], torch.arange(27.0), atol=1e-4)


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"pyramid": False},
        {"loss": "cross-entropy"},
        {"bins": 2},
        {"backbone": TINY.backbone.model_copy(update={"kind": "resnet", "layers": [1, 2, 3]})},
    ],
)
def test_every_design_trains_all_of_its_weights(change):
    detector = TINY.model_copy(update=change)
    network = random_network(detector).train()
    patches = Patches(labelled_scans(2), [], Sampling(patch_voxels=[32, 32, 24]), seed=0)
    parts = DetectionLoss(network, detector)(collate([patches[n] for n in range(8)]))
    sum(parts.values()).backward()
    assert all(0 < part < torch.inf for part in parts.values())
    assert all(weight.grad.abs().sum() > 0 for weight in network.parameters())


def test_losses_are_float32_under_mixed_precision():
    patches = Patches(labelled_scans(1), [], Sampling(patch_voxels=[24, 24, 24]), seed=0)
    batch, loss = collate([patches[n] for n in range(4)]), DetectionLoss(random_network(), TINY)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = loss(batch)
    assert {part.dtype for part in mixed.values()} == {torch.float32}
    assert mixed["proposal_class"].item() == pytest.approx(
        loss(batch)["proposal_class"].item(), rel=0.1
    )

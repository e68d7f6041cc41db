"""The second stage of R-FCN: position-sensitive score maps, pooled over each region."""

import torch
from torch import Tensor, nn
from torch.nn.functional import grid_sample

from hilum.detection.proposals import OUTPUTS, prediction_layers

# Regions are widened, since what tells a nodule from a vessel lies just outside it.
CONTEXT_MM = 4.0
SAMPLES_PER_SIDE = 2
PRIOR_PROBABILITY = 0.1


def pool(maps: Tensor, regions: Tensor, cell_mm: Tensor, bins: int) -> Tensor:
    """Average each bin of each region over that bin's own maps, and no others.

    `maps` is (batch, x, y, z, bins³, channel) and `regions` is (batch, region, 4).
    The result is (batch, region, bins³, channel).
    """
    offsets = _lattice(bins, maps.device)[:, None] + _lattice(SAMPLES_PER_SIDE, maps.device) / bins
    centres, sides = regions[:, None, :, None, :3], regions[:, None, :, None, 3:]
    points_mm = centres + sides * offsets[None, :, None]  # (batch, bin, region, sample, 3)

    extent_mm = cell_mm * cell_mm.new_tensor(maps.shape[1:4])
    grid = (2 * points_mm / extent_mm - 1).flip(-1).flatten(0, 1)[:, None]
    maps_by_bin = maps.permute(0, 4, 5, 1, 2, 3).flatten(0, 1)
    samples = grid_sample(maps_by_bin, grid, padding_mode="border", align_corners=False)
    means: Tensor = samples[:, :, 0].mean(dim=-1).unflatten(0, (len(maps), -1))
    return means.permute(0, 3, 1, 2)


def _lattice(side: int, device: torch.device) -> Tensor:
    """(side³, 3): the centres of equal parts of a unit cube around the origin."""
    ticks = (torch.arange(side, device=device) + 0.5) / side - 0.5
    return torch.cartesian_prod(ticks, ticks, ticks)


class PositionSensitiveHead(nn.Module):
    cell_mm: Tensor

    def __init__(self, channels: int, cell_mm: Tensor, bins: int) -> None:
        super().__init__()
        self.bins = bins
        self.layers = prediction_layers(channels, bins**3, PRIOR_PROBABILITY)
        self.register_buffer("cell_mm", cell_mm, persistent=False)

    def forward(self, level: Tensor) -> Tensor:
        """(batch, channels, x, y, z) to score maps (batch, x, y, z, bins³, OUTPUTS)."""
        maps: Tensor = self.layers(level).float().movedim(1, -1).unflatten(-1, (-1, OUTPUTS))
        return maps

    def vote(self, maps: Tensor, boxes: Tensor) -> Tensor:
        """(batch, box, OUTPUTS): the mean of the bins. No layer runs for each box."""
        regions = torch.cat([boxes[..., :3], boxes[..., 3:] + 2 * CONTEXT_MM], dim=-1)
        return pool(maps, regions, self.cell_mm, self.bins).mean(dim=2)

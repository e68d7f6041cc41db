"""3D DenseNet and ResNet backbones. Each stage halves the resolution and then refines it."""

import copy
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from hilum.imaging.prepared import make_box_slices
from hilum.spec.detection import Backbone
from hilum.tasks.detection.nn.backbone_plugins import DetectionBackbone
from hilum.tasks.detection.nn.tiling import Tile, plan_tiles, stitch_tiles
from hilum.training.devices import NetworkT

PIECE_VOXELS = 4e6


def conv_norm(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    """Build a convolution and batch norm, padded to centre each output cell on its inputs."""
    padding = (kernel - stride) // 2
    convolution = nn.Conv3d(inputs, outputs, kernel, stride, padding, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm3d(outputs))


def conv_norm_relu(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    return conv_norm(inputs, outputs, kernel, stride).append(nn.ReLU(inplace=True))


def fuse_batch_norm(network: NetworkT) -> NetworkT:
    """Return a copy for inference, with each batch norm fused into the convolution before it."""
    network = copy.deepcopy(network).eval()
    for layers in [module for module in network.modules() if isinstance(module, nn.Sequential)]:
        match list(layers):
            case [nn.Conv3d() as convolution, nn.BatchNorm3d() as norm, *_]:
                layers[0], layers[1] = fuse_conv_bn_eval(convolution, norm), nn.Identity()
    return network


class DenseBlock(nn.Module):
    """A block in which each layer sees the outputs of all layers before it."""

    def __init__(self, channels: int, layers: int, growth: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            conv_norm_relu(channels + depth * growth, growth) for depth in range(layers)
        )
        self.channels = channels + layers * growth

    def forward(self, features: Tensor) -> Tensor:
        for layer in self.layers:
            # Channels lie last in memory, and on a CPU torch joins them fast only along that axis.
            joined = torch.cat([features.movedim(1, -1), layer(features).movedim(1, -1)], dim=-1)
            features = joined.movedim(-1, 1)
        return features


class ResidualBlocks(nn.Module):
    """Pairs of layers with a shortcut around each; an odd last layer has its own."""

    def __init__(self, channels: int, layers: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            nn.Sequential(conv_norm_relu(channels, channels), conv_norm(channels, channels))
            for _ in range(layers // 2)
        )
        if layers % 2:
            self.branches.append(conv_norm(channels, channels))
        self.channels = channels

    def forward(self, features: Tensor) -> Tensor:
        for branch in self.branches:
            features = torch.relu(features + branch(features))
        return features


class Stages(DetectionBackbone):
    """A stage for each entry of `layers`. The first is too fine to be given to the heads."""

    def __init__(
        self, spec: Backbone, make_block: Callable[[int, int], DenseBlock | ResidualBlocks]
    ) -> None:
        super().__init__()
        self.stages = nn.ModuleList()
        channels: list[int] = []
        strides = [2 ** (stage + 1) for stage in range(len(spec.layers))]
        # How far beyond its own cell a feature looks: 1 for the stem, then a cell for each layer.
        self.receptive_field_voxels = 1 + sum(
            n * s for n, s in zip(spec.layers, strides, strict=True)
        )
        self._first_receptive_field_voxels = 1 + spec.layers[0] * strides[0]

        for stage, layers in enumerate(spec.layers):
            width = spec.channels * 2**stage
            if stage == 0:
                entry = conv_norm_relu(1, width, kernel=4, stride=2)
            else:
                entry = conv_norm_relu(channels[-1], width, kernel=2, stride=2)
            block = make_block(width, layers)
            self.stages.append(nn.Sequential(entry, block))
            channels.append(block.channels)
        self.channels, self.strides = channels[1:], strides[1:]

    def forward(self, image: Tensor) -> list[Tensor]:
        """Turn (batch, 1, x, y, z) into the features of each stage but the first, finest first."""
        first, second, *later = self.stages
        entry, block = second.children()
        fine = nn.Sequential(first, entry)
        outputs = [block(fine(image) if self.training else self._in_pieces(fine, image))]
        for stage in later:
            outputs.append(stage(outputs[-1]))
        return outputs

    def _in_pieces(self, fine: nn.Module, image: Tensor) -> Tensor:
        """Run the first stage in tiles: it takes most memory, and its tiles overlap little."""

        def run_piece(piece: Tile) -> list[Tensor]:
            return [fine(image[:, :, *make_box_slices(piece.start, piece.stop)]).movedim(1, -1)]

        shape = np.array(image.shape[2:])
        pieces = plan_tiles(
            shape, self.strides[0], self._first_receptive_field_voxels, PIECE_VOXELS
        )
        return stitch_tiles(run_piece, pieces)[0].movedim(-1, 1)


class DenseNet(Stages):
    def __init__(self, spec: Backbone) -> None:
        super().__init__(spec, partial(DenseBlock, growth=spec.growth))


class ResNet(Stages):
    def __init__(self, spec: Backbone) -> None:
        super().__init__(spec, ResidualBlocks)

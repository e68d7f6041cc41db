"""A member: a pretrained network whose layers can be read."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import torch
from torch import Tensor, nn

from hilum.errors import RefusalError
from hilum.tasks.classification.nn.backbones import create_backbone, list_blocks


class LayersReadError(Exception):
    """Ends a forward pass once all wanted layers have given their output."""


class ClassifierNetwork(nn.Module):
    """One ensemble member. It takes images (n, channels, side, side) with values from 0 to 1."""

    def __init__(self, name: str, channels: int, classes: int, weights: Path | None = None) -> None:
        super().__init__()
        self.name = name
        self.backbone = create_backbone(name, channels, weights)
        self.blocks = list_blocks(self.backbone)
        attributes = vars(self.backbone)
        self.head = nn.Linear(attributes["feature_info"].channels()[-1], classes)
        self._channels_last = attributes.get("output_fmt") == "NHWC"
        for statistic in ("mean", "std"):
            values = torch.tensor(attributes["pretrained_cfg"][statistic]).view(-1, 1, 1)
            self.register_buffer(statistic, values if channels == 3 else values.mean(0, True))

    def forward(self, images: Tensor) -> Tensor:
        (last,) = self.backbone((images - self.get_buffer("mean")) / self.get_buffer("std"))
        logits: Tensor = self.head(self.as_map(last).mean(dim=(2, 3)))
        return logits

    def forward_with_layers(
        self, images: Tensor, layers: Sequence[str]
    ) -> tuple[Tensor, list[Tensor]]:
        """Return the logits, and the output of each of `layers`."""
        outputs: dict[nn.Module, Tensor] = {}
        with self._watch(layers, outputs.__setitem__):
            logits = self(images)
        return logits, self._pick(layers, outputs)

    @torch.no_grad()
    def read_layers(self, images: Tensor, layers: Sequence[str], mirror: bool) -> list[Tensor]:
        """Return each layer's maps (n, views, channels, rows, columns), and run no later layer.

        With `mirror`, the second view is of the mirror image.
        """
        outputs: dict[nn.Module, Tensor] = {}
        last = {self.blocks[layer][-1] for layer in layers}

        def keep(module: nn.Module, output: Tensor) -> None:
            outputs[module] = output
            if last <= outputs.keys():
                raise LayersReadError

        views = torch.stack([images, images.flip(-1)] if mirror else [images], dim=1)
        with self._watch(layers, keep), suppress(LayersReadError):
            self(views.flatten(0, 1))
        maps = map(self.as_map, self._pick(layers, outputs))
        return [torch.unflatten(layer.float(), 0, views.shape[:2]) for layer in maps]

    def measure_layers(self, images: Tensor) -> dict[str, int]:
        """Return each layer's channels, or refuse a network that cannot take such images."""
        try:
            maps = self.read_layers(images, list(self.blocks), mirror=False)
        except (AssertionError, AttributeError, IndexError, RuntimeError) as error:
            raise RefusalError(
                f"{self.name} gives no feature maps for images of {images.shape[-1]} pixels "
                f"({error}). Set preprocessing.sizePixels to the size that it is made for, or use "
                "another."
            ) from None
        return {name: layer.shape[2] for name, layer in zip(self.blocks, maps, strict=True)}

    def as_map(self, output: Tensor) -> Tensor:
        """Reshape an output, even a transformer's tokens, to (n, channels, rows, columns)."""
        if output.ndim == 3:
            side = math.isqrt(output.shape[1])
            return torch.unflatten(output[:, -(side**2) :].mT, 2, (side, side))
        return output.movedim(3, 1) if self._channels_last else output

    def _watch(self, layers: Sequence[str], keep: Callable[[nn.Module, Tensor], None]) -> ExitStack:
        hooks = ExitStack()
        for module in (module for layer in layers for module in self.blocks[layer]):
            hooks.enter_context(module.register_forward_hook(lambda m, _, out: keep(m, out)))
        return hooks

    def _pick(self, layers: Sequence[str], outputs: dict[nn.Module, Tensor]) -> list[Tensor]:
        return [[outputs[m] for m in self.blocks[k] if m in outputs][-1] for k in layers]

"""timm's networks, their pretrained weights, and their division into layers."""

from collections.abc import Callable, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import timm
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError
from torch import nn
from torch.overrides import TorchFunctionMode

from hilum.errors import HilumError, RefusalError


class SkipRandomWeights(TorchFunctionMode):
    """Leaves weights undrawn in networks that are about to load theirs. VGG's take seconds."""

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func.__name__ in ("normal_", "uniform_", "kaiming_uniform_"):
            return args[0] if args else kwargs["tensor"]
        return func(*args, **(kwargs or {}))


def download_hub_weights(name: str) -> Path:
    """Download pretrained weights, only as safetensors: timm would fall back on a pickle."""
    config = timm.models.get_pretrained_cfg(_require_known(name))
    repository = config.hf_hub_id if config else None
    if not repository:
        raise RefusalError(f"timm has no weights for {name}. Set its weights to random or a file.")
    try:
        return Path(hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # its HTTP library's own errors pass through, such as a proxy's
        raise HilumError(
            f"huggingface.co/{repository} could not be downloaded ({type(error).__name__}). "
            "Fetch its model.safetensors elsewhere, "
            "and set the model's weights to that file's path or s3:// URI.",
            "WeightsUnavailable",
        ) from None


def create_backbone(name: str, channels: int, weights: Path | None) -> nn.Module:
    """Create a timm network that returns a list with its last feature map."""
    try:
        backbone: nn.Module = timm.create_model(
            _require_known(name),
            pretrained=weights is not None,
            pretrained_cfg_overlay={"file": str(weights)} if weights else None,
            features_only=True,
            out_indices=(-1,),
            in_chans=channels,
        )
    except (RuntimeError, KeyError, SafetensorError) as error:
        cause = "the weights that it was given do not fit it" if weights else str(error)
        raise RefusalError(f"{name} cannot be used: {cause}.") from None
    return backbone


def list_blocks(backbone: nn.Module) -> dict[str, list[nn.Module]]:
    """Divide a backbone into blocks: one or more convolutions, with their norm and activation."""
    blocks: dict[str, list[nn.Module]] = {}
    current: list[nn.Module] = []
    for name, module in _list_units(backbone, ""):
        if _has_filters(module):
            current = blocks[name] = [module]
        elif "Pool" in type(module).__name__:  # its input shows more
            current = []
        else:
            current.append(module)
    return blocks


def _list_units(parent: nn.Module, prefix: str) -> Iterator[tuple[str, nn.Module]]:
    children = list(parent.named_children())
    for name, module in children:
        is_list = type(module) in (nn.Sequential, nn.ModuleList)
        is_stage = is_list and all(map(_has_filters, module.children()))
        if is_stage or (not prefix and len(children) == 1):  # or a wrapper around the whole
            yield from _list_units(module, f"{prefix}{name}.")
        else:
            yield prefix + name, module


def _has_filters(module: nn.Module) -> bool:
    return any(weight.ndim > 1 for weight in module.parameters())


def _require_known(name: str) -> str:
    name = name.removeprefix("timm/")
    if not timm.is_model(name) or ("." in name and not timm.is_model_pretrained(name)):
        names = [*timm.list_models(), *timm.list_pretrained()]
        nearest = ", ".join(get_close_matches(name, names, cutoff=0))
        raise RefusalError(f"timm has no model {name}. The nearest are {nearest}.")
    return name

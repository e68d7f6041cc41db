"""Choosing the device and the precision to compute in."""

import re
from collections.abc import Mapping
from typing import Any, Literal, TypeVar

import torch
from numpy.typing import NDArray
from torch import nn

from hilum.errors import RefusalError, pluralise
from hilum.spec.training import Precision

NetworkT = TypeVar("NetworkT", bound=nn.Module)

# By the words of CUDA's error.
GPU_CURES = {
    "no kernel image|arch_mismatch|unable to find an engine|not compatible": (
        "Install a build of torch for this card. V100s and GTX 10-series cards need CUDA 12.6."
    ),
    "driver": "Upgrade the NVIDIA driver, or install a build of torch for an older CUDA.",
    "out of memory|alloc_failed|busy": "End the other programs that nvidia-smi lists on this card.",
}


def require_gpus(needed: int) -> None:
    """Refuse too few GPUs, without taking memory on any. The CPU never stands in for them."""
    if (found := torch.cuda.device_count()) < needed:
        raise RefusalError(
            f"{pluralise(needed, 'GPU is', 'GPUs are')} asked for, "
            f"and torch {torch.__version__} finds {found}. "
            "Check that nvidia-smi lists them and that this build of torch has CUDA. Or lower "
            "resources.processes, or ask for the CPU."
        )


def require_device(kind: Literal["gpu", "cpu"], number: int = 0, needed: int = 1) -> torch.device:
    """Return device `number` of the `needed` ones, once it has done a real computation."""
    if kind == "cpu":
        return torch.device("cpu")
    require_gpus(needed)
    device = torch.device("cuda", number)
    try:
        _try_convolution(device)
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0]
        cures = (cure for words, cure in GPU_CURES.items() if re.search(words, cause, re.I))
        raise RefusalError(
            f"GPU {number} cannot compute with torch {torch.__version__} ({cause}). "
            + next(cures, "Check it with nvidia-smi, and look for Xid errors in the kernel's log.")
        ) from None
    return device


def _try_convolution(device: torch.device) -> None:
    """Use torch's own kernels, cuDNN and cuBLAS, each of which may lack code for a card."""
    ones = torch.ones(1, 1, 4, 4, 4, device=device)
    sums = nn.functional.conv3d(ones, ones[..., 1:, 1:, 1:]).view(2, 4)
    if not torch.allclose((sums @ sums.T).cpu().float(), torch.tensor(4.0 * 27**2), rtol=0.01):
        raise RuntimeError("a convolution gave a wrong result")


def parse_device(name: str | torch.device) -> torch.device:
    """Return the device that a user names as `cpu`, `gpu`, `cuda` or `cuda:N`."""
    if not (match := re.fullmatch(r"cpu|(?:gpu|cuda)(?::(\d+))?", str(name))):
        raise RefusalError(f"'{name}' is not a device. Use cpu, gpu, or a GPU's number: cuda:1.")
    number = int(match[1] or 0)
    return require_device("cpu" if match[0] == "cpu" else "gpu", number, needed=number + 1)


def compute_dtype(device: torch.device, precision: Precision) -> torch.dtype:
    """Return the floating-point type to compute in on this device."""
    if precision == "fastest" and device.type == "cpu":
        return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
    if precision == "full" or device.type != "cuda":
        return torch.float32
    # Asking torch about bfloat16 is no use: it says yes where it would only emulate it.
    generation, _ = torch.cuda.get_device_capability(device)
    if generation >= 8:
        return torch.bfloat16
    return torch.float16 if generation == 7 else torch.float32


def move_to_device(network: NetworkT, device: torch.device) -> NetworkT:
    """Move to `device`, with channels last: the layout that convolutions are fastest in."""
    layouts = {4: torch.channels_last, 5: torch.channels_last_3d}
    for weight in network.to(device).parameters():
        if weight.ndim in layouts:
            weight.data = weight.data.to(memory_format=layouts[weight.ndim])
    return network


def load_weights(network: nn.Module, weights: Mapping[str, NDArray[Any]]) -> None:
    network.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})

"""The hardware that a spec is sized for."""

from dataclasses import dataclass
from typing import Self

from hilum.errors import RefusalError, pluralise
from hilum.settings import count_usable_cores

USUAL_GPU_GB = 8  # each task's default recipe is sized for two such cards
SMALLEST_GPU_GB = 4


@dataclass(frozen=True)
class Hardware:
    cores: int
    gpus: int = 0
    gpu_memory_gb: float = USUAL_GPU_GB  # of each

    @classmethod
    def detect(cls, cores: int | None, gpus: int | None, gpu_memory_gb: float | None) -> Self:
        """Take from this machine whatever is not given."""
        cards_gb = _list_gpu_memory_gb() if gpus is None or (gpus and not gpu_memory_gb) else []
        if gpus is None:
            gpus = len(cards_gb) or int(gpu_memory_gb is not None)
        if gpu_memory_gb is None:
            gpu_memory_gb = min(cards_gb, default=USUAL_GPU_GB)
        if gpus and not gpu_memory_gb >= SMALLEST_GPU_GB:
            raise RefusalError(
                f"A GPU needs {SMALLEST_GPU_GB} GB of memory or more, not {gpu_memory_gb:g}. "
                "Give --gpus 0 to train on the CPU."
            )
        return cls(cores or count_usable_cores(), gpus, gpu_memory_gb)

    def __str__(self) -> str:
        if self.gpus:
            return f"{pluralise(self.gpus, 'GPU')} of {self.gpu_memory_gb:g} GB"
        return pluralise(self.cores, "CPU core")


def _list_gpu_memory_gb() -> list[int]:
    import torch

    cards = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
    return [round(card.total_memory / 2**30) for card in cards]

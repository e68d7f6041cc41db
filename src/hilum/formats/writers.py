"""The interface of output writers, which save a prediction in one file format each."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from hilum.store import Store

if TYPE_CHECKING:
    from hilum.datasets.manifest import Case


@dataclass(frozen=True)
class OutputCase:
    """A scan to write a prediction for."""

    id: str  # as tables and the JSON output give it
    title: str  # for messages
    name: str  # a relative path that no other scan has, to name its files after
    source: Store
    case: "Case"  # with its files in `source`
    model: str = ""  # the digest of the model that predicted on it
    paths: Sequence[Path] = ()  # of the case's files on this machine, where they are at hand


class Writer(Protocol):
    """An output writer, registered as a class in the entry-point group `hilum.writers`."""

    TASK: ClassVar[str]  # whose predictions it takes
    NEEDS_EXPLANATION: ClassVar[bool] = False  # whether they must hold where the model looked
    NEEDS_THRESHOLD: ClassVar[bool] = False  # whether they must hold findings

    def write(self, folder: Path, case: OutputCase, prediction: Any) -> None:
        """Write one scan's files anywhere below `folder`."""

    def files(self, case: OutputCase) -> dict[str, str]:
        """Return the paths in the folder that `hilum predict --json` gives for the scan, by key."""
        return {}

    def locate(self, folder: Path) -> dict[str, Path]:
        """Return the paths that `hilum predict` gives for all scans together, by key."""
        return {}

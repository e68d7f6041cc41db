"""What a detector finds in one scan."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hilum.errors import RefusalError, pluralise
from hilum.imaging.geometry import Floats, Marks
from hilum.tasks.detection.findings.records import Finding, Reading

READING_FILE = "reading.json"


@dataclass(frozen=True)
class Nodules:
    """A scan's marks, best first, in world millimetres (LPS), and the findings among them."""

    marks: Marks
    notes: list[str] = field(default_factory=list)
    reading: Reading = field(default_factory=Reading, repr=False)

    def __len__(self) -> int:
        return len(self.marks)

    @property
    def centres_mm(self) -> Floats:
        """The x, y and z of each mark, with the shape (n, 3)."""
        return self.marks.centres_mm

    @property
    def diameters_mm(self) -> Floats:
        return self.marks.diameters_mm

    @property
    def probabilities(self) -> Floats:
        return self.marks.probabilities

    @property
    def threshold(self) -> float | None:
        return self.reading.threshold

    @property
    def findings(self) -> list[Finding]:
        """The marks that reach the threshold. With no threshold, it raises RefusalError."""
        if self.threshold is None:
            raise RefusalError(
                "The model has no threshold of its own. Pass `threshold` to predict."
            )
        return self.reading.findings

    @property
    def summary(self) -> str:
        if self.threshold is None:
            best = self.probabilities.max(initial=0)
            return f"{pluralise(len(self), 'mark')}, the best at {best:.3f}"
        return self.reading.verdict

    def details(self) -> dict[str, Any]:
        large: dict[str, Any] = {
            "is_of_lungs": True,
            "findings": {"__all__": {"shape", "pictures"}},
        }
        own = self.reading.model_dump(mode="json", exclude=large)
        if self.threshold is None:
            own["findings"] = None
        return {"marks": len(self), "best_score": float(self.probabilities.max(initial=0))} | own

    def save(self, folder: Path) -> dict[str, Any]:
        if self.reading.model_fields_set:
            (folder / READING_FILE).write_text(self.reading.model_dump_json(), encoding="utf-8")
        return {"marks": self.marks.rows().tolist()}

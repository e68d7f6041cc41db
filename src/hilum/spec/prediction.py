"""Runs that train nothing, and apply a model that exists."""

from pydantic import Field

from hilum.spec.base import Name, Recipe
from hilum.spec.query import NAMED_SERVER, parse_server_name

DICOM_WRITER = "dicom"
DICOM_WRITERS = {DICOM_WRITER, "dicom-seg"}  # the second is what the first means for a mask


class PredictionSpec(Recipe):
    model: str = Field(min_length=1, max_length=1000)
    """A stable name, a complete run's name, or a model's URI. The model brings its task and its preprocessing."""
    evaluate: bool | None = None
    """Whether to score the model. If unset, it is scored if the source has labels for patients that it has not seen. `true` refuses a source that has none, and `false` ignores all labels."""
    threshold: float | None = Field(default=None, ge=0, le=1)
    """For a detector: the lowest probability of a finding. If unset, it is the model's own."""
    false_positives_per_scan: float | None = Field(default=None, gt=0)
    """For a detector, in place of `threshold`: use the model's threshold for this many false findings per scan."""
    writers: list[Name] = Field(default=[], max_length=16)
    """Further output writers, as `hilum predict --write` takes them: `dicom`, `heat-maps`, or the name of a plug-in."""
    send: str | None = Field(default=None, pattern=NAMED_SERVER, max_length=80)
    """A DICOMweb server to [send the DICOM results to](pacs.md#runs-that-read-and-send), as `dicomweb://NAME`. It implies the writer `dicom`."""

    ALWAYS_STORED = "model evaluate"

    @property
    def named_models(self) -> list[str]:
        return [self.model]

    @property
    def server(self) -> str | None:
        """The name of the DICOMweb server that the results are sent to."""
        return self.send and parse_server_name(self.send)

    @property
    def writes_dicom(self) -> bool:
        return bool(self.send or DICOM_WRITERS.intersection(self.writers))

    @property
    def stored_writers(self) -> list[str]:
        """The writers whose files go into the store. DICOM files hold patients' names."""
        return [name for name in self.writers if name not in DICOM_WRITERS]

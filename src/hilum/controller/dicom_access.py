"""Which DICOMweb servers a run may name, and which of its pods get their credentials."""

from typing import Any

from hilum.errors import RefusalError
from hilum.pipeline.step import Step
from hilum.spec.base import Block
from hilum.spec.run import RunSpec


class ServerAccess(Block):
    """The parts of a pod that give it one server's address, credentials and CA."""

    env: list[dict[str, Any]] = []
    volumes: list[dict[str, Any]] = []
    volume_mounts: list[dict[str, Any]] = []


class DicomAccess(Block):
    destination: str = ""
    servers: dict[str, ServerAccess] = {}

    def refuse_unlisted(self, spec: RunSpec) -> None:
        for name in _find_servers(spec).values():
            if name and name not in self.servers:
                raise RefusalError(
                    f"The chart's dicom.servers does not list the DICOMweb server {name}. "
                    f"It lists: {', '.join(sorted(self.servers)) or 'none'}."
                )
        has_dicom = spec.data.server or (spec.prediction and spec.prediction.writes_dicom)
        if has_dicom and not self.destination:
            raise RefusalError(
                "The run would keep DICOM files, which hold patients' names and so stay out of the "
                "store. Set the chart's dicom.destination to a bucket for them."
            )

    def grant(self, spec: RunSpec, step: Step) -> ServerAccess:
        """Return what a step's pod needs of the one server that it talks to, if there is any."""
        return self.servers.get(_find_servers(spec).get(step.kind) or "", ServerAccess())


def _find_servers(spec: RunSpec) -> dict[str, str | None]:
    """Return the name of the server that each kind of step talks to."""
    return {
        "index": spec.data.server,
        "deliver": spec.prediction.server if spec.prediction else None,
    }

"""What the chart decides for every run. A TrainingRun can change none of the pods' rights."""

import re
from pathlib import PurePosixPath
from typing import Any

from hilum.controller.dicom_access import DicomAccess
from hilum.errors import RefusalError
from hilum.spec.base import Block
from hilum.spec.resources import Placement, StepRequests
from hilum.spec.run import RunSpec

RUN_NAME = re.compile(r"[-a-z0-9]+(/\d{8}-[-\w]+)?")


class SiteConfig(Block):
    images: dict[str, str]
    gpu_resource: str = "nvidia.com/gpu"
    steps: StepRequests = StepRequests()
    placement: Placement = Placement()
    gpu_placement: Placement = Placement()
    data_folders: list[str] = []  # where the read-only data volumes are mounted
    dicom: DicomAccess = DicomAccess()
    # Parts of each Job's pod template, in Kubernetes' own words.
    pod_metadata: dict[str, dict[str, str]] = {}
    pod: dict[str, Any] = {}
    container: dict[str, Any] = {}

    def refuse_system_priority(self, spec: RunSpec) -> None:
        for placement in (spec.placement, spec.gpu_placement):
            if (name := placement.priority_class_name or "").startswith("system-"):
                raise RefusalError(f"The priority class {name} is for the cluster's own pods.")

    def refuse_other_paths(self, spec: RunSpec) -> None:
        """Refuse paths outside the data volumes, which could reach the pod's own credentials."""
        files = [model for model in spec.named_models if not RUN_NAME.fullmatch(model)]
        sources = [] if spec.data.server else spec.data.source_uris
        for place in (*sources, *files):
            path = PurePosixPath(place)
            mounted = ".." not in path.parts and any(map(path.is_relative_to, self.data_folders))
            if not mounted and not place.startswith("s3://"):
                folders = ", ".join(self.data_folders) or "none"
                raise RefusalError(
                    f"{place} is neither an s3:// URI nor in a data volume ({folders})."
                )

"""Settings that belong to a site rather than to a run, read from HILUM_* variables."""

import math
import os
import socket
from pathlib import Path
from typing import Literal

from pydantic import DirectoryPath, Field, FilePath, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from hilum.errors import RefusalError


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="HILUM_", env_ignore_empty=True, use_attribute_docstrings=True
    )

    store: str = "hilum-store"
    """Where results are kept: a folder or `s3://bucket/prefix`. `--store` overrides it."""
    s3_endpoint: str | None = Field(default=None, pattern=r"^https?://")
    """URL of an S3-compatible server, such as MinIO. Unset means Amazon S3."""
    s3_ca_file: FilePath | None = None
    """PEM file of the certificate authority (CA) that signed the S3 server's certificate."""
    s3_addressing: Literal["auto", "path", "virtual"] = "auto"
    """Whether the bucket's name goes in the URL's path or in its host name."""
    store_patience_s: float = Field(default=600, ge=0)
    """Seconds for which a run that is under way keeps retrying while the S3 server is down."""
    dicom_destination: str = "hilum-dicom"
    """The folder or bucket, outside the store, for the DICOM files that runs fetch or write."""
    scratch: DirectoryPath | None = None
    """Folder for a step's local copies of objects. Unset means the system's temporary folder."""
    scratch_gib: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """Maximum scratch space of a detection training. In a pod, it is set to the pod's limit."""
    data_volumes: str = ""
    """Folders, separated by `:`, that no symbolic link may lead out of. The controller sets it."""
    metrics_port: int | None = Field(default=None, ge=1, le=65535)
    """Port on which `hilum step` serves live metrics. The chart sets it; `hilum run` ignores it."""
    log_format: Literal["auto", "text", "json"] = "auto"
    """`auto` draws progress bars on a terminal, and elsewhere writes JSON lines; `text`, words."""

    @property
    def data_volume_paths(self) -> list[Path]:
        return [Path(folder) for folder in self.data_volumes.split(":") if folder]


def read_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        problem = error.errors()[0]
        name = f"HILUM_{problem['loc'][0]}".upper()
        raise RefusalError(f"{name}={problem['input']}: {problem['msg']}.") from None


def find_any_address() -> str:
    """Return the address on which a server is reached by both IPv4 and, if there is one, IPv6."""
    return "::" if socket.has_dualstack_ipv6() else "0.0.0.0"


def count_usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """Count the cores that this process may use, within any container's CPU limit."""
    cores = len(os.sched_getaffinity(0))
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # v2 and v1
        if (cgroup / files[0]).exists():
            quota, period = " ".join((cgroup / file).read_text() for file in files).split()
            if quota.isdecimal():
                return min(cores, math.ceil(int(quota) / int(period)))
    return cores


def read_memory_limit_bytes(cgroup: Path = Path("/sys/fs/cgroup")) -> float:
    """Return any container's memory limit, or else infinity."""
    for file in (cgroup / "memory.max", cgroup / "memory/memory.limit_in_bytes"):  # v2 and v1
        if file.exists() and (limit := file.read_text().strip()).isdecimal():
            return int(limit)
    return math.inf


def thread_limits(processes: int) -> dict[str, str]:
    """Return the environment variables that share the cores among `processes`."""
    threads = str(max(count_usable_cores() // processes, 1))
    return {"OMP_NUM_THREADS": threads, "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": threads}


def enable_huge_pages() -> None:
    """Have torch use huge pages. Call this before its first tensor.

    Detection otherwise loses a fifth of its time to page faults.
    """
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

"""A summary of a source's scans and labels, as a paper's table of its cohort gives it."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, Self

import numpy as np
from pydantic import BaseModel

from hilum.datasets.discovery import PARALLEL_READS, fetch_case_files
from hilum.datasets.manifest import Case, Manifest
from hilum.errors import RefusalError, list_few, pluralise
from hilum.imaging.io.files import read_grid, scan_suffix
from hilum.imaging.io.limits import HEADER_BYTES
from hilum.settings import read_settings
from hilum.store import Store, open_store

NODULE_SIZES = {"under 6 mm": 6, "6 to 10 mm": 10, "10 to 30 mm": 30, "30 mm or more": np.inf}
MOST_NAMES_SHOWN = 8


class Geometry(NamedTuple):
    """A scan's voxels, with the axis along the body last."""

    size: Sequence[int]
    spacing_mm: Sequence[float]


class Spread(BaseModel):
    lowest: float
    median: float
    highest: float

    @classmethod
    def from_values(cls, values: Sequence[float]) -> Self | None:
        if not values:
            return None
        lowest, median, highest = np.percentile(values, [0, 50, 100]).round(3).tolist()
        return cls(lowest=lowest, median=median, highest=highest)

    def __str__(self) -> str:
        if self.lowest == self.highest:
            return f"{self.median:.3g} mm"
        return f"median {self.median:.3g} mm, from {self.lowest:.3g} to {self.highest:.3g}"


class Cohort(BaseModel):
    patients: int
    scans: int
    scanners: dict[str, int]  # each count is of scans, the commonest first
    kernels: dict[str, int]
    pixel_spacing_mm: Spread | None
    slice_spacing_mm: Spread | None
    most_voxels: int  # of one scan
    nodules: int
    scans_with_nodules: int
    nodule_diameter_mm: Spread | None
    nodule_sizes: dict[str, int]
    excluded_findings: int
    classes: dict[str, int]
    masks: int

    @classmethod
    def from_manifest(cls, manifest: Manifest) -> Self:
        """Summarise the scans that are not refused, reading only their headers."""
        cases = [case for case in manifest.cases.values() if not case.refusal]
        open_source = cache(open_store)
        volumes = [case for case in cases if case.traits or scan_suffix(case.files[0])]
        sources = [open_source(manifest.get_source_uri(case)) for case in volumes]
        with ThreadPoolExecutor(PARALLEL_READS) as pool:
            geometries = [own for own in pool.map(_read_geometry, sources, volumes) if own]
        return cls.from_cases(cases, geometries)

    @classmethod
    def from_cases(cls, cases: Collection[Case], geometries: Collection[Geometry]) -> Self:
        series = [case.traits for case in cases if case.traits]
        diameters_mm = [nodule[3] for case in cases for nodule in case.nodules]
        counts, _ = np.histogram(diameters_mm, [0, *NODULE_SIZES.values()])
        return cls(
            patients=len({case.patient for case in cases}),
            scans=len(cases),
            scanners=_count(traits.scanner for traits in series),
            kernels=_count(traits.kernel for traits in series),
            pixel_spacing_mm=Spread.from_values([own.spacing_mm[0] for own in geometries]),
            slice_spacing_mm=Spread.from_values([own.spacing_mm[2] for own in geometries]),
            most_voxels=max((int(np.prod(own.size)) for own in geometries), default=0),
            nodules=len(diameters_mm),
            scans_with_nodules=sum(1 for case in cases if case.nodules),
            nodule_diameter_mm=Spread.from_values(diameters_mm),
            nodule_sizes=dict(zip(NODULE_SIZES, counts.tolist(), strict=True)),
            excluded_findings=sum(len(case.excluded) for case in cases),
            classes=_count(case.label for case in cases),
            masks=sum(1 for case in cases if case.mask),
        )

    def describe(self) -> dict[str, str]:
        """Return a line for each thing that is known, by its heading."""
        lines = {
            "Patients": self.patients,
            "Scans": self.scans,
            "Scanners": _format_counts(self.scanners),
            "Kernels": _format_counts(self.kernels),
            "Pixel spacing": self.pixel_spacing_mm,
            "Slice spacing": self.slice_spacing_mm,
            "Nodules": self.nodules
            and f"{self.nodules}, in {pluralise(self.scans_with_nodules, 'scan')}",
            "Nodule diameter": self.nodule_diameter_mm,
            "Nodule sizes": self.nodules and _format_counts(self.nodule_sizes),
            "Excluded findings": self.excluded_findings,
            "Classes": _format_counts(self.classes),
            "Masks": self.masks,
        }
        return {heading: str(value) for heading, value in lines.items() if value}


def _read_geometry(source: Store, case: Case) -> Geometry | None:
    """Return None if the header does not give it. Preprocessing will say why."""
    if traits := case.traits:
        return Geometry(traits.size, traits.spacing_mm) if traits.spacing_mm else None
    scratch, key = read_settings().scratch, case.files[0]
    with suppress(RefusalError), TemporaryDirectory(dir=scratch) as folder:
        start = Path(folder, f"header{scan_suffix(key)}")
        start.write_bytes(source.read(key, HEADER_BYTES))
        return _read_file_geometry(start)
    # A few kinds of header cannot be read without their voxels.
    with suppress(RefusalError), fetch_case_files(source, case, scratch) as paths:
        return _read_file_geometry(paths[0])
    return None


def _read_file_geometry(path: Path) -> Geometry:
    grid = read_grid(path)
    order = np.argsort(np.abs(grid.steps_mm)[:, 2] / grid.spacing_mm, kind="stable")
    return Geometry(np.take(grid.size, order).tolist(), grid.spacing_mm[order].tolist())


def _count(names: Iterable[str | None]) -> dict[str, int]:
    return dict(Counter(filter(None, names)).most_common())


def _format_counts(counts: Mapping[str, int]) -> str:
    return list_few([f"{name} ({count})" for name, count in counts.items()], MOST_NAMES_SHOWN)

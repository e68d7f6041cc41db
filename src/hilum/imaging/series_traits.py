"""What a DICOM series' headers say about how it was made."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SeriesTraits:
    """A text is empty, and a length is zero, where the headers do not give it."""

    description: str  # without the patient's name
    scanner: str  # manufacturer and model
    kernel: str
    thickness_mm: float  # the distance between slices, if SliceThickness is blank
    length_mm: float
    is_axial: bool
    is_ct: bool
    manufacturer: str = ""
    is_derived: bool = False
    spacing_mm: tuple[float, ...] = ()  # along a row, a column and the stack. Known only for CT
    size: tuple[int, ...] = ()  # in voxels, likewise

    @property
    def summary(self) -> str:
        """Describe the series in a few words, such as "Lung 1.0" (B70f, 1 mm, axial)."""
        thickness = f"{self.thickness_mm:g} mm" if self.thickness_mm else ""
        plane = "axial" if self.is_axial else "not axial"
        details = filter(None, ["" if self.is_ct else "not CT", self.kernel, thickness, plane])
        return f'"{self.description}" ({", ".join(details)})'

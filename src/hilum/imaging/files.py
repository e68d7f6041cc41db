"""Scans that are one file, or a header with its data file: NIfTI and MetaImage."""

import gzip
import math
import re
import zlib
from collections.abc import Sequence
from pathlib import Path

import SimpleITK as sitk

from hilum.errors import RefusalError
from hilum.imaging.prepared import AIR_HU, DENSEST_HU

READERS = {
    ".nii.gz": "NiftiImageIO",
    ".nii": "NiftiImageIO",
    ".mhd": "MetaImageIO",
    ".mha": "MetaImageIO",
}
UNREAD_SUFFIXES = (".nrrd", ".nhdr", ".hdr")
MOST_VOXELS = 1024 * 1024 * 1024


def scan_suffix(name: str) -> str | None:
    return next((s for s in (*READERS, *UNREAD_SUFFIXES) if name.lower().endswith(s)), None)


def data_file_name(header: bytes) -> str | None:
    """The file beside a MetaImage header that holds its voxels, unless the header does."""
    found = re.search(rb"^\s*ElementDataFile\s*[=:][ \t]*(.*?)\s*$", header, re.MULTILINE)
    if not found:
        raise RefusalError("it is no MetaImage header, as it names no ElementDataFile")
    name = found[1].decode(errors="replace").removeprefix("./")
    if name.upper() == "LOCAL":
        return None
    if name in ("", "..") or name.startswith("LIST") or re.search(r"[/\\%]", name):
        raise RefusalError("its ElementDataFile must be one file in the header's own folder")
    return name


def read_file(path: Path) -> sitk.Image:
    """On its own grid and with its own values, whatever they measure."""
    reader = READERS.get(scan_suffix(path.name) or "")
    if reader is None:
        raise RefusalError(f"{path.name} is in a format that is not read; convert it to NIfTI")
    return read_with_itk(path, reader)


def read_with_itk(path: Path, image_io: str) -> sitk.Image:
    """A 3D image of float32."""
    reader = sitk.ImageFileReader()
    reader.SetImageIO(image_io)
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        size = reader.GetSize()
        if len(size) < 3 or math.prod(size[3:]) * reader.GetNumberOfComponents() > 1:
            raise RefusalError(f"{path.name} is not one 3D volume of single values")
        refuse_if_too_large(size)
        if image_io == "NiftiImageIO":
            _refuse_if_truncated(path, reader)
        reader.SetOutputPixelType(sitk.sitkFloat32)
        image: sitk.Image = reader.Execute()[(slice(None),) * 3 + (0,) * (len(size) - 3)]
    except RuntimeError as error:
        if "allocate" in str(error) or "bad_alloc" in str(error):
            raise MemoryError(f"reading {path.name}") from None  # no fault of the file
        cause = re.sub(r"^.*\(0x[0-9a-f]+\): ", "", str(error).strip().splitlines()[-1])
        cause = cause.replace(str(path), path.name)
        raise RefusalError(
            f"{path.name} is damaged or cut short ({cause}); copy it again"
        ) from None
    return image


def clamp_to_hu(image: sitk.Image) -> sitk.Image:
    """Raises padding values such as -3024 to air."""
    clamped: sitk.Image = sitk.Clamp(image, sitk.sitkFloat32, AIR_HU, DENSEST_HU)
    return clamped


def refuse_if_too_large(size: Sequence[float]) -> None:
    if math.prod(size) > MOST_VOXELS:
        raise RefusalError(f"it has {math.prod(size):,.0f} voxels; the limit is {MOST_VOXELS:,}")


def _refuse_if_truncated(path: Path, reader: sitk.ImageFileReader) -> None:
    """ITK would fill the missing end of a NIfTI file with zeros, which is water."""
    voxel_bytes = math.prod(reader.GetSize()) * int(reader.GetMetaData("bitpix")) // 8
    needed = int(float(reader.GetMetaData("vox_offset"))) + voxel_bytes
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            whole = file.seek(0, 2) >= needed
    except (EOFError, gzip.BadGzipFile, zlib.error):
        whole = False
    if not whole:
        raise RefusalError(f"{path.name} is damaged or cut short; copy it again")

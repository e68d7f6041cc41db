"""Pictures of a finding: its whole slice, and close-ups in three planes with its outline."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk
from PIL import Image, ImageDraw
from scipy import ndimage

from hilum.formats.writers import OutputCase, Writer
from hilum.imaging.planes import AXIAL, CORONAL, SAGITTAL, Plane, encode_jpeg
from hilum.tasks.detection.findings.records import Finding
from hilum.tasks.detection.prediction import Nodules

PIXELS = 224
NARROWEST_VIEW_MM = 40.0
CLOSE_UPS = {"axial": AXIAL, "coronal": CORONAL, "sagittal": SAGITTAL}
VIEWS = ("slice", *CLOSE_UPS)
OUTLINE_COLOUR, RING_COLOUR = "#3ddc84", "#ffb300"
SCALE_MM = 10


class PictureWriter(Writer):
    TASK = "detection"

    def write(self, folder: Path, case: OutputCase, prediction: Nodules) -> None:
        for number, finding in enumerate(prediction.reading.findings, 1):
            for view, content in finding.pictures.items():
                file = folder / name_picture(case.name, number, view)
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(content)


def name_picture(scan_name: str, number: int, view: str) -> str:
    return f"pictures/{scan_name}-{number}-{view}.jpg"


def draw_views(ct: sitk.Image, finding: Finding) -> dict[str, bytes]:
    """Draw each view. A finding without an outline gets a ring that stands clear of it."""
    centre_mm, size_mm, mask = np.array(finding.centre_mm), finding.diameter_mm, finding.mask
    if shape := finding.shape:  # the slice that was measured
        centre_mm, size_mm = (
            np.mean(shape.long_axis_ends_mm, axis=0),
            np.ptp(shape.box_mm, axis=0).max(),
        )
    whole = Plane.whole_slice(ct, centre_mm[2], PIXELS)
    pictures = {"slice": whole.draw_ct(ct)}
    _draw_ring(pictures["slice"], whole, finding, clearance_mm=8)
    for view, axes in CLOSE_UPS.items():
        plane = Plane(axes, centre_mm, max(NARROWEST_VIEW_MM, 1.7 * size_mm), PIXELS)
        picture = pictures[view] = plane.draw_ct(ct)
        if mask is None:
            _draw_ring(picture, plane, finding, clearance_mm=3)
        else:
            inside = plane.sample(mask, 0) >= 0.5
            rim = ndimage.binary_dilation(inside) & ~inside
            picture.paste(OUTLINE_COLOUR, mask=Image.fromarray(rim))
        scale = [(8, PIXELS - 8), (8 + SCALE_MM / plane.pixel_mm, PIXELS - 8)]
        ImageDraw.Draw(picture).line(scale, RING_COLOUR, width=2)
    return {view: encode_jpeg(picture) for view, picture in pictures.items()}


def _draw_ring(picture: Image.Image, plane: Plane, finding: Finding, clearance_mm: float) -> None:
    radius = (finding.diameter_mm / 2 + clearance_mm) / plane.pixel_mm
    centre = plane.to_pixels(np.array(finding.centre_mm))
    ImageDraw.Draw(picture).circle(centre, radius, outline=RING_COLOUR)

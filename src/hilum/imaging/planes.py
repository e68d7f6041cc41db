"""Square pictures of planes through a scan, as radiologists view them."""

import io
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from PIL import Image

from hilum.imaging.geometry import Floats
from hilum.imaging.prepared import AIR_HU, LUNG_WINDOW_HU
from hilum.imaging.resampling import compute_world_bounds

# The directions of a picture's columns, rows and depth.
AXIAL = np.array([[1.0, 0, 0], [0, 1, 0], [0, 0, 1]])
CORONAL = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])
SAGITTAL = np.array([[0.0, 1, 0], [0, 0, -1], [-1, 0, 0]])


@dataclass(frozen=True)
class Plane:
    axes: Floats
    centre_mm: Floats
    width_mm: float
    pixels: int

    @classmethod
    def whole_slice(cls, image: sitk.Image, height_mm: float, pixels: int) -> "Plane":
        low_mm, high_mm = compute_world_bounds(image)
        centre_mm = np.append((low_mm + high_mm)[:2] / 2, height_mm)
        return cls(AXIAL, centre_mm, (high_mm - low_mm)[:2].max(), pixels)

    @property
    def pixel_mm(self) -> float:
        return self.width_mm / self.pixels

    def to_pixels(self, point_mm: Floats) -> tuple[float, float]:
        """Return the column and row that a point is seen at."""
        column, row, _ = self.axes @ (point_mm - self._first_pixel_mm) / self.pixel_mm
        return column, row

    def sample(self, image: sitk.Image, outside: float) -> NDArray[np.float32]:
        plane = sitk.Resample(
            image,
            size=np.array([self.pixels, self.pixels, 1]).tolist(),
            outputOrigin=self._first_pixel_mm.tolist(),
            outputSpacing=[self.pixel_mm] * 3,
            outputDirection=self.axes.T.ravel().tolist(),
            defaultPixelValue=outside,
            outputPixelType=sitk.sitkFloat32,
        )
        return np.asarray(sitk.GetArrayFromImage(plane)[0])

    def draw_ct(self, ct: sitk.Image) -> Image.Image:
        """Draw the plane in a lung window, ready for coloured lines."""
        grey = np.interp(self.sample(ct, AIR_HU), LUNG_WINDOW_HU, (0, 255))
        return Image.fromarray(grey.astype(np.uint8)).convert("RGB")

    @property
    def _first_pixel_mm(self) -> Floats:
        reach_mm = (self.width_mm - self.pixel_mm) / 2
        return np.asarray(self.centre_mm - (self.axes[0] + self.axes[1]) * reach_mm)


def encode_jpeg(picture: Image.Image) -> bytes:
    picture.save(encoded := io.BytesIO(), "JPEG", quality=85, subsampling=0)
    return encoded.getvalue()

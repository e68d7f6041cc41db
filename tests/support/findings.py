"""A chest with nodules of known size, and a detector that marks whatever it is told to."""

import csv
from functools import cache

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.uid import EnhancedCTImageStorage

from hilum.imaging.geometry import Marks
from hilum.inference.model import Model
from hilum.inference.predictor import Predictor
from hilum.models.training_range import TrainingRange
from hilum.scoring.operating_points import Thresholds
from hilum.tasks.detection.card import DetectionCard, OperatingPoint
from hilum.tasks.detection.prediction import Nodules
from tests.support.label_files import write_series

LEFT, RIGHT = [48.0, 10.5, 13.0, 14.0], [-37.0, -15.0, -22.5, 8.0]  # x, y, z and diameter
EMPTY_LUNG = [-45.0, 20.0, 20.0, 6.0]
NODULE_HU = 30
MARKS = [[*LEFT, 0.9], [*RIGHT, 0.7], [*EMPTY_LUNG, 0.3], [40, -20, -20, 5, 0.01]]
CHESTS = TrainingRange(slice_mm=(1, 2), pixel_mm=(0.7, 1.2), lungs_ml=(600, 900))


@cache
def chest(spacing=(1.2, 1.2, 2.0), tilt_degrees=0, height_mm=128, lungs=True):
    """With a tilt, the slices lean as a tilted gantry's do, and the image is sheared."""
    size = np.rint(np.array([180, 132, height_mm]) / spacing).astype(int).tolist()
    angle = np.radians(tilt_degrees)
    axes = np.array([[1, 0, 0], [0, np.cos(angle), -np.sin(angle)], [0, 0, 1]]).T
    steps = axes * spacing
    origin = -steps @ (np.array(size) - 1) / 2
    points = origin + np.moveaxis(np.indices(size[::-1]), 0, -1)[..., ::-1] @ steps.T

    def depth_mm(centre, radii):
        return (1 - np.linalg.norm((points - centre) / radii, axis=-1)) * min(radii)

    hu = np.where(depth_mm(0, (87, 62, np.inf)) > 0, 40.0, -1000)
    for x in (-42, 42) if lungs else ():
        hu[depth_mm((x, 0, 0), (34, 46, 50)) > 0] = -850
    for *centre, diameter in (LEFT, RIGHT):
        share = np.clip(depth_mm(centre, [diameter / 2] * 3) / 1.2 + 0.5, 0, 1)
        hu += share * (NODULE_HU - hu)
    image = sitk.GetImageFromArray(hu.round().astype(np.int16))
    image.SetOrigin(origin.tolist())
    image.SetSpacing(spacing)
    image.SetDirection(axes.ravel().tolist())
    return image


def detector(marks=MARKS, threshold=0.5, digest="a" * 64, **card):
    """With no threshold, it is like a model of release 0.1.0."""
    if threshold is not None:
        thresholds = Thresholds(scans=8, rates=[0.25, 1, 4], scores=[0.8, threshold, 0.2])
        point = OperatingPoint(threshold=threshold, fold_thresholds={}, thresholds=thresholds)
        card = {"operating_point": point, "training_range": CHESTS} | card
    card = DetectionCard(**{"preprocessing": {"spacingMm": [3, 3, 3]}, "members": []} | card)
    return Model(Predictor(card, lambda *_: Nodules(Marks.from_rows(marks))), digest)


def write_numbered_series(folder, image, patient="P1", **tags):
    """A series whose InstanceNumber counts from the last slice, as many scanners' does."""
    slices = write_series(folder, image, patient, **tags)
    for number, data in enumerate(reversed(slices), 1):
        data.InstanceNumber = number
        data.save_as(data.filename)
    return slices


def write_multi_frame(folder, image, files=1):
    """An enhanced CT series, with its frames from the last slice to the first."""
    slices = write_series(folder, image)[::-1]
    for path in folder.glob("*.dcm"):
        path.unlink()

    def item(**tags):
        data = pydicom.Dataset()
        data.update(tags)
        return data

    for number, part in enumerate(np.array_split(np.arange(len(slices)), files)):
        own = [slices[index] for index in part]
        data = own[0]
        data.PerFrameFunctionalGroupsSequence = [
            item(
                PlanePositionSequence=[item(ImagePositionPatient=one.ImagePositionPatient)],
                PlaneOrientationSequence=[
                    item(ImageOrientationPatient=one.ImageOrientationPatient)
                ],
            )
            for one in own
        ]
        measures = item(PixelSpacing=data.PixelSpacing, SliceThickness=data.SliceThickness)
        data.SharedFunctionalGroupsSequence = [item(PixelMeasuresSequence=[measures])]
        data.PixelData, data.NumberOfFrames = b"".join(one.PixelData for one in own), len(own)
        del data.ImagePositionPatient, data.ImageOrientationPatient, data.PixelSpacing
        data.SOPClassUID = data.file_meta.MediaStorageSOPClassUID = EnhancedCTImageStorage
        data.save_as(folder / f"{number}.dcm")


def rows_in(file):
    with file.open(newline="", encoding="utf-8") as lines:
        return list(csv.DictReader(lines))

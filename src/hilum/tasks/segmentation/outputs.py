"""The images that a segmentation model is given, and the files that its masks are written to."""

from collections.abc import Sequence, Set
from functools import cache
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from PIL import Image

from hilum.datasets.layouts.folder_names import get_stem, is_mask
from hilum.datasets.layouts.unlabelled_images import InputCase, list_input_cases
from hilum.datasets.manifest import Case, Manifest, PredictionRecord
from hilum.errors import RefusalError
from hilum.formats.writers import OutputCase, Writer
from hilum.imaging.io.files import scan_suffix
from hilum.imaging.io.images import is_image
from hilum.imaging.io.nifti import write_nifti
from hilum.imaging.volume import Volume
from hilum.store import open_store
from hilum.task import Outputs
from hilum.tasks.segmentation import files
from hilum.tasks.segmentation.card import SegmentationCard
from hilum.tasks.segmentation.label_values import label_values
from hilum.tasks.segmentation.mask_names import name_mask_files
from hilum.tasks.segmentation.prediction import PredictedMask
from hilum.tasks.segmentation.sample import FileGrid
from hilum.telemetry import log


class SegmentationOutputs(Outputs[SegmentationCard, PredictedMask]):
    ACTIVITY = "segmenting"
    WRITERS = ("masks",)
    OWN_WRITERS = {"dicom": "dicom-seg"}
    NO_DETAILS = {"mask": None, "voxels": {}, "volumes_ml": {}}

    def list_inputs(
        self, inputs: Sequence[str], out: Path | None, results: Set[Path]
    ) -> list[OutputCase]:
        images, given = [], set()
        for uri in inputs:
            listed = list_input_cases(uri, out, results)
            given |= {Path(s.uri_for(key)).resolve() for _, s, case in listed for key in case.files}
            kept = [one for one in listed if not is_mask((one.case.files or [""])[0])] or listed
            if masks := len(listed) - len(kept):
                log.warning("passed over", input=uri, detail=f"{masks} files are named as masks.")
            images += kept

        names = name_mask_files(images, len(inputs) > 1)
        if out and (taken := [out / name for name in names if (out / name).resolve() in given]):
            raise RefusalError(
                f"A mask would replace {taken[0]}. Give --out a folder outside the inputs."
            )
        return [
            OutputCase(one.path, one.path, name, one.source, _drop_mask(one.case))
            for name, one in zip(names, images, strict=True)
        ]

    def name_cases(self, manifest: Manifest) -> dict[str, OutputCase]:
        images, open_source = {}, cache(open_store)
        for scan, case in manifest.cases.items():
            if case.files and not (case.refusal and is_mask(case.files[0])):
                first, uri = case.files[0], manifest.get_source_uri(case)
                as_given = {"id": first} if is_image(first) or scan_suffix(first) else {}
                images[scan] = InputCase(uri, open_source(uri), case.model_copy(update=as_given))
        names = name_mask_files([*images.values()], bool(manifest.more_sources))
        return {
            scan: OutputCase(one.path, one.path, name, one.source, one.case)
            for (scan, one), name in zip(images.items(), names, strict=True)
        }

    def load_prediction(
        self, card: SegmentationCard, record: PredictionRecord, folder: Path
    ) -> PredictedMask:
        labels = np.load(folder / files.FOUND_FILE)["labels"]
        return PredictedMask(labels, label_values(card), FileGrid.open(folder), notes=record.notes)


OUTPUTS = SegmentationOutputs()


class MaskWriter(Writer):
    """The writer of masks: PNG for a picture, and NIfTI on its own grid for a volume."""

    TASK = "segmentation"

    def write(self, folder: Path, case: OutputCase, prediction: PredictedMask) -> None:
        file = folder / case.name
        file.parent.mkdir(parents=True, exist_ok=True)
        if prediction.grid:
            write_nifti(Volume(prediction.image, is_oriented=prediction.grid.is_oriented), file)
        else:
            Image.fromarray(sitk.GetArrayFromImage(prediction.image)).save(file)

    def files(self, case: OutputCase) -> dict[str, str]:
        return {"mask": case.name}

    def locate(self, folder: Path) -> dict[str, Path]:
        return {"masks": folder}


def _drop_mask(case: Case) -> Case:
    """Drop a mask that a table gives. In training, the file's stem may have named the patient."""
    own = case.files.index(case.mask) if case.mask else len(case.files)
    return case.model_copy(
        update={
            "files": case.files[:own],
            "stamps": case.stamps[:own],
            "mask": None,
            "aliases": [*case.aliases, get_stem(case.id)],
        }
    )

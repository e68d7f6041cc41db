"""Diffusion DICOM is refused with a command, whose real output then works as it is."""

import re
import subprocess

import numpy as np
import pytest
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

from hilum.datasets.layouts.labelled_images import index_images
from hilum.errors import RefusalError
from hilum.spec.classification import Preprocessing
from hilum.spec.data import DataSpec
from hilum.store import open_store
from hilum.tasks.classification.slicing import make_slices
from tests.support.images import diffusion_signal, gradients
from tests.support.programs import program

EIGENVALUES = np.array([1.2e-3, 5e-4, 4e-4])


def write_mr(folder, number, description, b_values, directions):
    folder.mkdir(parents=True, exist_ok=True)
    series, signals = (
        uid.generate_uid(),
        diffusion_signal(np.diag(EIGENVALUES), b_values, directions),
    )
    for volume, z in np.ndindex(len(b_values), 4):
        tags = Dataset()
        tags.file_meta = FileMetaDataset()
        tags.set_pixel_data(np.full((16, 16), signals[volume], np.uint16), "MONOCHROME2", 16)
        tags.SOPClassUID, tags.Modality, tags.Manufacturer = uid.MRImageStorage, "MR", "SIEMENS"
        tags.PatientID, tags.StudyInstanceUID = folder.name, "1.2.3"
        tags.SeriesInstanceUID, tags.SeriesNumber = series, number
        tags.SeriesDescription = tags.ProtocolName = description
        tags.ImageType, tags.PatientPosition = ["ORIGINAL", "PRIMARY", "DIFFUSION"], "HFS"
        tags.InstanceNumber, tags.AcquisitionNumber = 4 * volume + z + 1, volume + 1
        tags.ImagePositionPatient, tags.ImageOrientationPatient = [0, 0, 3 * z], [1, 0, 0, 0, 1, 0]
        tags.PixelSpacing, tags.SliceThickness = [2, 2], 3
        private = tags.private_block(0x19, "SIEMENS MR HEADER", create=True)
        private.add_new(0x0C, "IS", int(b_values[volume]))
        private.add_new(0x0E, "FD", directions[volume].tolist())
        tags.save_as(folder / f"{number}-{volume}-{z}.dcm", enforce_file_format=True)


def list_cases(source):
    return index_images(open_store(str(source)), DataSpec(source=str(source)), {})[0].cases


@pytest.mark.slow
@pytest.mark.parametrize("table", [None, "image,label,patient\na/pa,a,pa\nb/pb,b,pb"])
def test_the_command_in_the_refusal_makes_a_source_that_works(tmp_path, table):
    converter, (b_values, directions) = program("dcm2niix"), gradients(8)
    for patient in ("a/pa", "b/pb"):
        folder = tmp_path / "dicom" / patient
        write_mr(folder, 1, "t1", b_values[:1], directions[:1])
        write_mr(folder, 2, "ep_seg_diff 2.0mm", b_values, directions)
        write_mr(folder, 3, "b0 PA", np.full(2, 5), directions[1:3])
        write_mr(folder, 4, "diff_TRACEW", b_values[:2], np.zeros((2, 3)))
        write_mr(folder, 5, "diff_FA", b_values[:1], directions[:1])
    with pytest.raises(RefusalError, match="its modality is MR") as refusal:
        make_slices(sorted(folder.glob("2-*")), None, Preprocessing())
    _, *options = re.search(r"dcm2niix[^`]*", str(refusal.value))[0].split()
    for patient in ("a/pa", "b/pb"):
        places = {"NEW": tmp_path / "new" / patient, "FOLDER": tmp_path / "dicom" / patient}
        places["NEW"].mkdir(parents=True)
        subprocess.run([converter, *(places.get(word, word) for word in options)], check=True)
    if table:
        (tmp_path / "new/labels.csv").write_text(table)

    cases = list_cases(tmp_path / "new").values()
    assert [(case.patient, case.refusal) for case in cases] == [("pa", None), ("pb", None)]
    for case in cases:
        files = [tmp_path / "new" / key for key in case.files]
        md = make_slices(files, None, Preprocessing(size_pixels=32)).pixels[:, 1]
        assert md.mean() / 255 * 3.5e-3 == pytest.approx(EIGENVALUES.mean(), rel=0.02)

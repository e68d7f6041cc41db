"""No message or id shows a patient's name, whichever file's path holds it."""

import re

import numpy as np
import pytest
import SimpleITK as sitk

from hilum.datasets.discovery import read_metadata_at
from hilum.datasets.importing.copying import import_files
from hilum.datasets.layouts.masked_images import index_pairs
from hilum.datasets.layouts.prediction_sources import list_unlabelled_scans
from hilum.errors import RefusalError
from hilum.estimates.preview import Preview
from hilum.imaging.privacy import redact_message
from hilum.spec.data import DataSpec
from hilum.spec.loading import load_run
from hilum.steps.preprocess import prepare_case
from hilum.store import open_store
from hilum.tasks.segmentation.data import DATA
from hilum.worker.refusals import describe_refusals
from tests.support.commands import ROOT
from tests.support.scans import write_dicom

NAME = re.compile("okafor|ada|lindqvist", re.IGNORECASE)
JOB = ROOT / "jobs/segmentation-cpu.yaml"


def write_series(folder, name="Okafor^Ada", patient="4100"):
    hu = np.random.default_rng(0).choice([-1000, -850, 40], (6, 8, 8)).astype(np.int16)
    write_dicom(folder, sitk.GetImageFromArray(hu), patient, PatientName=name)


def write_mask(path, side=8):
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(sitk.Image([side, side, 6], sitk.sitkUInt8), path)


def write_table(folder, *rows):
    (folder / "labels.csv").write_text("\n".join(["image,mask", *rows]))


def index(folder):
    return index_pairs(open_store(str(folder)), DataSpec(source="-"), {}, with_masks=True)[0]


def all_that_is_shown(manifest):
    cases = list(manifest.cases.values())
    return "\n".join([describe_refusals(cases) or "", *manifest.notes, *manifest.cases])


@pytest.mark.parametrize("series", ["Okafor_Ada/ct", "export/1"])
@pytest.mark.parametrize(
    ("mask", "shown"),
    [
        ("Okafor_Ada/mask.nii", "*_*/mask.nii"),
        ("masks/ada okafor.nii", "masks/* *.nii"),
        ("masks/OkaforAda2.nii", "masks/*2.nii"),
    ],
)
def test_the_path_of_a_missing_mask_is_masked(tmp_path, series, mask, shown):
    write_series(tmp_path / series)
    write_series(tmp_path / "export/2", "Lindqvist^Bo", "4200")
    write_mask(tmp_path / "masks/2.nii")
    write_table(tmp_path, f"{series},{mask}", "export/2,masks/2.nii")
    text = all_that_is_shown(index(tmp_path))
    assert f"its mask {shown} is missing" in text
    assert not NAME.search(text)


def test_stray_and_doubled_masks_are_masked(tmp_path):
    write_series(tmp_path / "images/Okafor_Ada")
    for name in ("Okafor_Ada.nii", "Okafor_Ada_seg.nii", "Okafor_old.nii"):
        write_mask(tmp_path / "masks" / name)
    text = all_that_is_shown(index(tmp_path))
    assert "it has the masks masks/*_*.nii, masks/*_*_seg.nii" in text
    assert "masks/*_old.nii" in text
    assert not NAME.search(text)


@pytest.mark.parametrize("series", ["Okafor_Ada", "1"])
def test_a_reader_quotes_no_name(tmp_path, series):
    write_series(tmp_path / "source" / series)
    far_away = sitk.Image([8, 8, 6], sitk.sitkUInt8) + 1
    far_away.SetOrigin([900, 900, 900])
    sitk.WriteImage(far_away, tmp_path / "source/Ada Okafor.nii")
    write_table(tmp_path / "source", f"{series},Ada Okafor.nii")
    (case,) = index(tmp_path / "source").cases.values()
    prepare = DATA.training_preparer(load_run(JOB, ["segmentation.masks=files"]).spec.settings)
    record = prepare_case(
        case, [tmp_path / "source" / key for key in case.files], prepare, tmp_path
    )
    assert "its mask * *.nii" in record.refusal


def test_a_refusal_of_the_whole_source_is_masked(tmp_path):
    write_series(tmp_path / "Okafor Ada")
    write_table(tmp_path, "Okafor Ada,a.nii", "Okafor Ada,b.nii")
    with pytest.raises(RefusalError, match=r"\* \* is in an earlier row"):
        Preview.of(load_run(JOB, [], str(tmp_path)), open_store(f"{tmp_path}/.store"))


@pytest.mark.parametrize("link", ["Okafor_Ada/041.dcm", "Lindqvist_Bo"])
def test_a_dangling_link_is_masked(tmp_path, link):
    write_series(tmp_path / "Okafor_Ada")
    (tmp_path / link).symlink_to("gone")
    with pytest.raises(RefusalError, match=r"/\*_\*(/041.dcm)? is a link") as raised:
        read_metadata_at(str(tmp_path))
    assert not NAME.search(str(raised.value))


def test_a_placeholder_for_a_name_changes_no_id(tmp_path):
    write_series(tmp_path / "1", "Test^Patient")
    write_mask(tmp_path / "patient1.nii")
    assert (
        "patient1"
        in list_unlabelled_scans(open_store(str(tmp_path)), DataSpec(source="-"), {})[0].cases
    )


def test_an_import_quotes_no_name(tmp_path):
    write_series(tmp_path / "source/Okafor_Ada")
    (target := open_store(f"{tmp_path}/target")).write("Okafor_Ada/000.dcm", b"other")
    with pytest.raises(RefusalError, match=r"other content at \*_\*/000.dcm"):
        import_files([f"{tmp_path}/source"], target)


def test_a_name_that_is_also_a_word_leaves_the_sentence_whole():
    message = "its mask White_So/so.png has many shades, so save it as black and white."
    assert redact_message(message, {"white", "so"}) == message.replace("White_So/so", "*_*/*")

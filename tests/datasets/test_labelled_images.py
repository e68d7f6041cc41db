from unittest.mock import Mock

import pytest
import SimpleITK as sitk

from hilum.datasets.layouts import unlabelled_images
from hilum.datasets.layouts.image_cases import find_volume_cases
from hilum.datasets.layouts.labelled_images import index_images
from hilum.datasets.layouts.unlabelled_images import list_input_cases
from hilum.datasets.splits import make_class_check, make_folds
from hilum.errors import RefusalError
from hilum.memo import remembering
from hilum.spec.data import DataSpec, Split
from hilum.store import open_store


def listed(folder, files, table=None, **settings):
    for name in files.split():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    if table:
        (folder / "labels.csv").write_text(table)
    data = DataSpec(source=str(folder), **settings)
    return index_images(open_store(str(folder)), data, {})[0].cases


def test_scan_folders_are_stacks_of_their_patients(tmp_path):
    cases = listed(
        tmp_path, "CP/7/1/0.png CP/7/1/1.JPG CP/7/2/0.tif Normal/8/0.bmp CP/7/1/Thumbs.db"
    )
    assert {c.id: (c.label, c.patient, len(c.files)) for c in cases.values()} == {
        "CP/7/1": ("CP", "7", 2),
        "CP/7/2": ("CP", "7", 1),
        "Normal/8": ("Normal", "8", 1),
    }


def test_images_without_patients_need_the_specs_word(tmp_path):
    with pytest.raises(RefusalError, match="eachImageIsAPatient"):
        listed(tmp_path, "a/1.png a/2.png b/1.png")
    cases = listed(tmp_path, "", each_image_is_a_patient=True)
    assert [case.patient for case in cases.values()] == ["a/1.png", "a/2.png", "b/1.png"]


def test_split_folders_name_the_sets(tmp_path):
    files = [f"{part}/{c}/{part}-{c}/0.png" for part in ("train", "val", "test") for c in "ab"]
    cases = listed(tmp_path, " ".join(files))
    (fold,) = make_folds(list(cases.values()), Split(), make_class_check("ab"))
    assert (fold.validation, fold.test) == (
        ["val/a/val-a", "val/b/val-b"],
        ["test/a/test-a", "test/b/test-b"],
    )

    cases = listed(tmp_path, "test/a/train-a/1.png")
    with pytest.raises(RefusalError, match="train-a both in training and in another set"):
        make_folds(list(cases.values()), Split(), make_class_check("ab"))


def test_a_table_names_pictures_series_and_maps_and_loses_none(tmp_path):
    files = (
        "i/1.png m/1.png p2/dwi.nii.gz p2/dwi.bval p2/dwi.bvec p2/roi.nii p3/t_FA.nii p3/t_MD.nii"
    )
    rows = "i\\1.png;a;007;m/1.png", "p2;b;2;p2/roi.nii", "./p3/t_FA.nii;b;3;", "../x.png;a;4;"
    cases = listed(tmp_path, files, "\n".join(["Image;Label;Patient;Mask", *rows]))
    assert {case.patient: case.files for case in cases.values()} == {
        "007": ["i/1.png", "m/1.png"],
        "2": ["p2/dwi.nii.gz", "p2/dwi.bval", "p2/dwi.bvec", "p2/roi.nii"],
        "3": ["p3/t_FA.nii", "p3/t_MD.nii"],
        "4": [],
    }
    assert "missing" in cases["../x.png"].refusal
    (alone,) = list_input_cases(str(tmp_path / "p2/dwi.nii.gz"), tmp_path / "out")
    assert alone.case.files == ["dwi.nii.gz", "dwi.bval", "dwi.bvec"]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("1.png,a,p\n1.png,b,q", "line 3: 1.png is in an earlier row"),
        ("1.png,a,p\n2.png,,q", "line 3: label is empty"),
        ("1.png,a,p\n2.png,b,", "does not identify the patient of 2.png"),
        ("1.png,a,p\n2.png,A,q", "classes A and a seem to be the same"),
        ("1.png,a,p\n2.png,a,q", "of 1 class "),
    ],
)
def test_an_ambiguous_table_is_refused(tmp_path, rows, cause):
    with pytest.raises(RefusalError, match=cause):
        listed(tmp_path, "1.png 2.png", f"image,label,patient\n{rows}")


def test_a_mask_is_never_taken_for_an_image(tmp_path):
    cases = listed(tmp_path, "a/p/1.png a/p/1_mask.png b/q/1.png")
    assert "a/p/1_mask.png seems to be a mask" in cases["a/p"].refusal


def test_side_files_of_diffusion_data_are_no_cases(tmp_path):
    maps = " ".join(f"a/p/dti_{name}.nii" for name in ("FA", "MD", "L2", "S0"))
    cases = listed(tmp_path, f"{maps} b/q/dwi.nii b/q/dwi.bval b/q/dwi.bvec b/q/brainmask.nii")
    assert list(cases) == ["a/p/dti_maps", "b/q/dwi.nii"]


def test_naming_validation_patients_keeps_the_layouts_test_set(tmp_path):
    places = [
        f"{part}/{c}/{c}{n}/0.png"
        for n, part in enumerate(["train", "train", "test"])
        for c in "ab"
    ]
    cases = list(listed(tmp_path, " ".join(places)).values())
    (fold,) = make_folds(cases, Split(validation_patients=["a0", "b0"]), make_class_check("ab"))
    assert (fold.training, fold.test) == (["train/a/a1", "train/b/b1"], ["test/a/a2", "test/b/b2"])


def test_a_table_may_have_whole_paths_and_other_column_names(tmp_path):
    (tmp_path / "m.mhd").write_text("NDims = 3\nDimSize = 1 1 1\nElementDataFile = m.raw\n")
    table = f"image,label,Patient ID,mask_path\n{tmp_path}/1.nii,a,p,m.mhd\n2.nii,b,q,"
    case = listed(tmp_path, "1.nii 2.nii m.raw", table)["1.nii"]
    assert (case.patient, case.files) == ("p", ["1.nii", "m.mhd", "m.raw"])


def test_a_table_that_cannot_be_read_is_not_passed_over(tmp_path):
    (tmp_path / "lesions.csv").write_text("scan,count\n1,2")
    assert len(listed(tmp_path, "a/p/1.png b/q/1.png")) == 2
    (tmp_path / "metadata.csv").write_bytes(b"image,label\n\x81.png,a")
    with pytest.raises(RefusalError, match="not UTF-8"):
        listed(tmp_path, "")


def test_files_by_name_share_one_listing_of_their_folder(tmp_path, monkeypatch):
    files = [str(tmp_path / f"{number}.nii") for number in range(5)]
    for file in files:
        sitk.WriteImage(sitk.Image([4, 4, 2], sitk.sitkUInt8), file)
    alone = [one.case for file in files for one in list_input_cases(file, None)]
    monkeypatch.setattr(
        unlabelled_images, "find_volume_cases", spy := Mock(wraps=find_volume_cases)
    )
    with remembering():
        assert [one.case for file in files for one in list_input_cases(file, None)] == alone
    assert (spy.call_count, [case.files for case in alone]) == (1, [[f"{n}.nii"] for n in range(5)])


@pytest.mark.parametrize("header", ["imgpath\n", "Image\n", ""])
def test_a_list_marks_the_lesion_slices(tmp_path, header):
    (tmp_path / "lesions_slices.csv").write_text(f"{header}CP/7/1.png\nCP\\7\\2.png\nCP/9/0.png\n")
    cases = listed(tmp_path, "CP/7/0.png CP/7/1.png CP/7/2.png Normal/8/1.png")
    assert [case.lesion_slices for case in cases.values()] == [["1.png", "2.png"], []]

    (tmp_path / "lesions_slices.csv").write_text(f"{header}data/CP/7/1.png\n")
    with pytest.raises(RefusalError, match="names no picture"):
        listed(tmp_path, "")

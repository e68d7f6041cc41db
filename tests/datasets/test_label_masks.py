"""Lesions from label masks, and what the core makes of several readers and of unread scans."""

import hashlib
import json

import numpy as np
import pytest
import SimpleITK as sitk

from hilum.datasets.layouts.annotated_scans import index_source
from hilum.datasets.layouts.masked_images import index_pairs
from hilum.datasets.layouts.prediction_sources import has_masks
from hilum.errors import RefusalError
from hilum.spec.data import DataSpec
from hilum.steps.run_index import METADATA
from hilum.store import open_store
from hilum.store.user_files import JOURNAL_FILE
from tests.support.exports import annotate, indexed
from tests.support.label_files import paint, write_mask, write_series

SMALL, LARGE = [10, 12, 14, 7], [27, 25, 24, 12]
IMAGE = sitk.GetImageFromArray(np.full((20, 40, 44), -800, np.int16))
IMAGE.SetSpacing((1, 1, 2))
IMAGE.SetOrigin((-1, 1, 0.5))


def add_scan(path):
    """Each has voxels of its own, so that none is taken for a copy."""
    write_mask(path, IMAGE, sitk.GetArrayFromImage(IMAGE) - sum(str(path).encode()) % 200)


def add_mask(path, *lesions, binary=False):
    values = paint(IMAGE, lesions)
    write_mask(path, IMAGE, values.clip(max=1) if binary else values)


def assert_found(rows, *lesions):
    np.testing.assert_allclose(np.reshape(rows, (-1, 4)), np.reshape(lesions, (-1, 4)), atol=0.5)


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize(
    ("scan", "mask"),
    [
        ("images/{}.nii.gz", "masks/{}.nii.gz"),
        ("{}.mha", "{}_seg.mhd"),
        ("{}/ct.nrrd", "{}/Segmentation.seg.nrrd"),
        ("imagesTr/{}_0000.nii.gz", "labelsTr/{}.nii.gz"),
        ("{}.nii", "{}_nodules_JS.nii"),
    ],
)
def test_masks_give_their_lesions_and_an_empty_one_a_clear_scan(tmp_path, scan, mask, binary):
    for name, lesions in {"case_1": [SMALL, LARGE], "case_10": []}.items():
        add_scan(tmp_path / scan.format(name))
        add_mask(tmp_path / mask.format(name), *lesions, binary=binary)
    marked, clear = sorted(indexed(tmp_path).cases.values(), key=lambda case: not case.nodules)
    assert_found(marked.nodules, SMALL, LARGE)
    assert "case_10" in clear.id
    assert (clear.nodules, clear.refusal) == ([], None)


def test_a_cropped_and_turned_mask_is_placed_on_its_dicom_series(tmp_path):
    write_series(tmp_path / "P1/ct", IMAGE, "P1")
    write_series(tmp_path / "P2/ct", IMAGE - 9, "P2")
    add_mask(tmp_path / "P1/label.nrrd", LARGE)
    cropped = sitk.DICOMOrient(sitk.ReadImage(tmp_path / "P1/label.nrrd")[15:, 10:, 4:], "SRA")
    sitk.WriteImage(cropped, tmp_path / "P1/label.nrrd")
    (case,) = indexed(tmp_path).cases.values()
    assert case.patient == "P1"
    assert_found(case.nodules, LARGE)


def test_a_mask_that_lost_its_header_is_refused(tmp_path):
    add_scan(tmp_path / "a.nii")
    sitk.WriteImage(sitk.GetImageFromArray(paint(IMAGE, [LARGE])), tmp_path / "a_mask.nii")
    with pytest.raises(RefusalError, match=r"a_mask\.nii has the size of the scan a but lies"):
        indexed(tmp_path)


def test_a_lesion_within_an_organ_needs_its_value_or_a_legend(tmp_path):
    add_scan(tmp_path / "imagesTr/a.nii")
    add_mask(tmp_path / "labelsTr/a.nii", [*LARGE[:3], 28], LARGE)
    with pytest.raises(
        RefusalError, match=r"1 \(up to 27 mm\), 2 \(up to 12 mm\).*data.structures"
    ):
        indexed(tmp_path)
    assert_found(indexed(tmp_path, structures=[2]).cases["a"].nodules, LARGE)
    for labels in ({"0": "background", "1": "lung", "2": "cancer"}, {"lung": 1, "tumour": [2]}):
        (tmp_path / "dataset.json").write_text(json.dumps({"labels": labels}))
        manifest = indexed(tmp_path)
        assert_found(manifest.cases["a"].nodules, LARGE)
        assert "not taken for lesions: lung." in " ".join(manifest.notes)


def test_nndetection_names_the_class_of_each_instance(tmp_path):
    add_scan(tmp_path / "raw_splitted/imagesTr/a_0000.nii.gz")
    add_mask(tmp_path / "raw_splitted/labelsTr/a.nii.gz", SMALL, LARGE)
    (tmp_path / "raw_splitted/labelsTr/a.json").write_text('{"instances": {"1": 1, "2": 0}}')
    (tmp_path / "dataset.json").write_text('{"labels": {"0": "benign", "1": "malignant"}}')
    assert_found(indexed(tmp_path).cases["a_0000"].nodules, SMALL, LARGE)
    assert_found(indexed(tmp_path, structures=["malignant"]).cases["a_0000"].nodules, SMALL)


def test_the_layers_of_a_slicer_segmentation_are_chosen_by_name(tmp_path):
    add_scan(tmp_path / "a.nrrd")
    layers = np.stack([paint(IMAGE, [[*LARGE[:3], 28]]), paint(IMAGE, [LARGE])], axis=-1)
    fields = {
        f"Segment{layer}_{field}": text
        for layer, name in enumerate(["Left lung", "Part-solid nodule"])
        for field, text in {"Name": name, "Layer": str(layer), "LabelValue": "1"}.items()
    }
    write_mask(tmp_path / "a.seg.nrrd", IMAGE, layers, fields)
    assert_found(indexed(tmp_path).cases["a"].nodules, LARGE)


def test_a_segment_that_was_left_unnamed_beside_a_lesion_is_one_too(tmp_path):
    add_scan(tmp_path / "a.nrrd")
    fields = {"Segment0_LabelValue": "1", "Segment0_Name": "Nodule"}
    write_mask(tmp_path / "a.seg.nrrd", IMAGE, paint(IMAGE, [SMALL, LARGE]), fields)
    assert_found(indexed(tmp_path).cases["a"].nodules, SMALL, LARGE)


def test_a_mask_without_names_is_not_clear_for_lacking_a_listed_name(tmp_path):
    add_scan(tmp_path / "a.nii")
    add_mask(tmp_path / "a_mask.nii", LARGE)
    with pytest.raises(RefusalError, match="none of their structures is taken for a lesion"):
        indexed(tmp_path, structures=["GTV"])


def test_a_speck_is_part_of_a_near_lesion_or_else_an_excluded_finding(tmp_path):
    add_scan(tmp_path / "a.nii")
    values = paint(IMAGE, [LARGE])
    values[12, 24, 36] = values[2, 2, 2] = 1
    write_mask(tmp_path / "a_mask.nii", IMAGE, values)
    case = indexed(tmp_path).cases["a"]
    assert_found(case.nodules, LARGE)
    assert_found(case.excluded, [1, 3, 4.5, 1.6])


def test_lesions_with_too_few_readers_are_excluded_findings(tmp_path):
    add_scan(tmp_path / "a.nii")
    for reader in (1, 2, 3):
        moved = np.add(LARGE, [reader - 2, 0, 0, reader - 2])
        add_mask(tmp_path / f"reader{reader}/a.nii", moved, *[SMALL] * (reader < 3), binary=True)
    assert_found(indexed(tmp_path).cases["a"].nodules, SMALL, LARGE)
    case = indexed(tmp_path, min_readers=3).cases["a"]
    assert_found(case.nodules, LARGE)
    assert_found(case.excluded, SMALL)


def test_one_generous_outline_does_not_join_two_neighbouring_lesions(tmp_path):
    add_scan(tmp_path / "a.nii")
    neighbour = np.add(LARGE, [-13, 0, 0, 0])
    for reader, lesion in enumerate([LARGE, LARGE, [*LARGE[:3], 20], neighbour]):
        add_mask(tmp_path / f"a_reader{reader}.nii", lesion)
    case = indexed(tmp_path, min_readers=3).cases["a"]
    assert_found(case.nodules, [*LARGE[:3], 44 / 3])
    assert_found(case.excluded, neighbour)


def test_an_unread_scan_is_left_out_until_it_is_said_to_be_clear(tmp_path):
    for name in "abc":
        add_scan(tmp_path / f"{name}.nii")
    add_mask(tmp_path / "a_mask.nii", SMALL)
    add_mask(tmp_path / "z_mask.nii", SMALL)
    manifest = indexed(tmp_path)
    assert list(manifest.cases) == ["a"]
    assert "left out as unread: b.nii, c.nii." in " ".join(manifest.notes)
    assert "no scan has their names: z_mask.nii." in " ".join(manifest.notes)
    assert list(indexed(tmp_path, unlabelled_scans="clear").cases) == ["a", "b", "c"]
    (tmp_path / "scans.csv").write_text("seriesuid\nb\n")
    cases = indexed(tmp_path).cases
    assert {scan: case.refusal for scan, case in cases.items()} == {"a": None, "b": None}


def test_the_annotations_table_wins_and_the_masks_are_reported(tmp_path):
    add_scan(tmp_path / "images/a.nii")
    add_mask(tmp_path / "masks/a.nii", LARGE)
    annotate(tmp_path, [["a", *SMALL]])
    manifest = indexed(tmp_path)
    assert [case.nodules for case in manifest.cases.values()] == [[SMALL]]
    assert "the annotations table comes first: masks/a.nii." in " ".join(manifest.notes)
    assert_found(indexed(tmp_path, label_formats=["masks"]).cases["a"].nodules, LARGE)


def test_a_predicted_mask_is_a_label_only_once_it_is_changed(tmp_path):
    add_scan(tmp_path / "a.nii")
    add_mask(mask := tmp_path / "out/masks/a.nii", LARGE)
    files = {"masks/a.nii": hashlib.sha256(mask.read_bytes()).hexdigest()}
    (tmp_path / "out" / JOURNAL_FILE).write_text(json.dumps({"results": {"a": {"files": files}}}))
    with pytest.raises(RefusalError, match="Hilum wrote them"):
        indexed(tmp_path)
    add_mask(mask, SMALL)
    assert_found(indexed(tmp_path).cases["a"].nodules, SMALL)


def test_segmentation_neither_learns_from_predicted_masks_nor_scores_by_them(tmp_path):
    add_scan(tmp_path / "images/case1.nii.gz")
    add_mask(mask := tmp_path / "masks/case1.nii.gz", SMALL)
    (mask.parent / JOURNAL_FILE).write_text(hashlib.sha256(mask.read_bytes()).hexdigest())
    store, spec = open_store(str(tmp_path)), DataSpec(source=str(tmp_path))
    assert not has_masks(store, spec)
    with pytest.raises(RefusalError, match="Hilum wrote them"):
        index_pairs(store, spec, {}, with_masks=True)
    add_mask(mask, LARGE)
    assert has_masks(store, spec)


def test_a_mask_goes_to_none_of_its_folders_scans_that_merely_lie_near(tmp_path):
    for name, shift_mm in {"north/adams": 5, "north/brown": 30, "south/clark": 0}.items():
        moved = sitk.Image(IMAGE)
        moved.SetOrigin(np.add(IMAGE.GetOrigin(), [0, 0, shift_mm]).tolist())
        write_mask(tmp_path / f"{name}.nii", moved, sitk.GetArrayFromImage(IMAGE) + shift_mm)
    add_mask(tmp_path / "north/davis_mask.nii", LARGE)
    with pytest.raises(RefusalError, match="may be the mask of any"):
        indexed(tmp_path)


def test_a_second_index_reads_only_the_masks_that_changed(tmp_path, monkeypatch):
    for name in "ab":
        add_scan(tmp_path / f"{name}.nii")
        add_mask(tmp_path / f"{name}_mask.mhd", SMALL)
    store, spec = open_store(str(tmp_path)), DataSpec(source=str(tmp_path))
    first, known = index_source(store, spec, {})
    known = METADATA.validate_json(METADATA.dump_json(known, exclude_none=True))
    fetched, fetch = [], store.fetch
    monkeypatch.setattr(store, "fetch", lambda keys, to: fetched.extend(keys) or fetch(keys, to))
    assert index_source(store, spec, known)[0] == first
    assert fetched == []

    add_mask(tmp_path / "b_mask.mhd", LARGE)
    assert_found(index_source(store, spec, known)[0].cases["b"].nodules, LARGE)
    assert fetched == ["b_mask.mhd", "b_mask.zraw"]


def test_a_mask_that_is_cut_short_is_refused_by_name(tmp_path):
    add_scan(tmp_path / "a.nii")
    add_mask(mask := tmp_path / "a_mask.nii.gz", LARGE)
    mask.write_bytes(mask.read_bytes()[:-40])
    with pytest.raises(RefusalError, match=r"a_mask\.nii\.gz is damaged"):
        indexed(tmp_path)

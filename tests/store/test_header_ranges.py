"""Indexing DICOM reads headers alone, and finds what reading whole files finds."""

import hashlib
import shutil

import numpy as np
import pytest
import SimpleITK as sitk

from hilum import load_model
from hilum.datasets import discovery
from hilum.datasets.discovery import USUAL_HEADER_BYTES, find_scans, read_metadata
from hilum.datasets.fingerprints import add_fingerprints
from hilum.datasets.importing.copying import import_files
from hilum.imaging.io.limits import HEADER_BYTES
from hilum.store import open_store
from tests.support.minio import connect
from tests.support.scans import write_dicom
from tests.support.studies import write_study


def noise(seed=0):
    voxels = np.random.default_rng(seed).integers(-1000, 100, (4, 128, 128), np.int16)
    return sitk.GetImageFromArray(voxels)


def index(uri, known=None):
    source = open_store(str(uri))
    files = read_metadata(source, list(source.entries()), known or {})
    cases = find_scans(source, files)
    add_fingerprints(source, cases, files, with_names=False)
    return [case.model_dump(exclude={"stamps", "etag_fingerprint"}) for case in cases], files


def index_whole_files(uri):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(discovery, "USUAL_HEADER_BYTES", HEADER_BYTES)
        return index(uri)[0]


def downloads(proxy):
    return [r.response_bytes for r in proxy.requests if r.method == "GET" and ".dcm" in r.path]


def test_an_imported_series_is_indexed_from_its_headers_alone(bucket, proxy, tmp_path):
    write_dicom(tmp_path / "ct", noise())
    import_files([str(tmp_path)], open_store(bucket))
    proxy.requests.clear()
    assert index(bucket)[0] == index_whole_files(tmp_path)
    assert downloads(proxy) == [USUAL_HEADER_BYTES] * 4


def test_the_stored_hash_of_an_object_that_was_rewritten_is_not_believed(bucket, tmp_path):
    write_dicom(tmp_path, noise(), keep=[0])
    import_files([str(tmp_path)], open_store(bucket))
    client, place = connect(), {"Bucket": bucket.removeprefix("s3://"), "Key": "000.dcm"}
    edited = (tmp_path / "000.dcm").read_bytes()[:-2] + b"\1\1"
    client.put_object(**place, Body=edited, Metadata=client.head_object(**place)["Metadata"])
    assert index(bucket)[1]["000.dcm"].fingerprint == hashlib.sha256(edited).hexdigest()


def test_an_object_that_changes_after_the_listing_lends_it_no_fingerprint(bucket):
    (source := open_store(bucket)).write("ct.mhd", b"one")
    (listed,) = source.entries()
    assert source.peek(listed, 100)[1] == hashlib.sha256(b"one").hexdigest()
    source.write("ct.mhd", b"two")
    assert source.peek(listed, 100)[1] is None


@pytest.mark.parametrize(
    "tags",
    [
        {"ImageComments": "x" * 10_000},
        {"SeriesInstanceUID": ""},
        {"SeriesInstanceUID": "1.2.3"},
        {"SeriesInstanceUID": "1.2.3", "PatientID": "same"},
    ],
    ids=["long header", "no series", "shared series", "copies under other instances"],
)
def test_files_that_need_more_than_a_usual_header_get_it_even_if_they_come_later(tmp_path, tags):
    write_dicom(tmp_path / "a", noise(), "A", **tags)
    first, known = index(tmp_path)
    assert first == index_whole_files(tmp_path)
    write_dicom(tmp_path / "b", noise(), "B", **tags)
    write_dicom(tmp_path / "c", noise(seed=1), "C", **tags)
    shutil.copytree(tmp_path / "a", tmp_path / "copy")
    assert index(tmp_path, known)[0] == index_whole_files(tmp_path)


@pytest.mark.parametrize("folder", ["awkward", "two_kernels", "structure_set", "outlines/seg"])
def test_real_series_are_found_as_from_whole_files(real_data, folder):
    assert index(real_data / folder)[0] == index_whole_files(real_data / folder)


def test_a_metaimage_header_is_read_once(bucket, proxy, tmp_path):
    sitk.WriteImage(noise(), tmp_path / "ct.mhd")
    import_files([str(tmp_path)], open_store(bucket))
    proxy.requests.clear()
    cases, known = index(bucket)
    assert index(bucket, known)[0] == cases
    assert cases[0]["files"] == ["ct.mhd", "ct.raw"]
    assert [request.path.endswith("ct.mhd") for request in proxy.requests].count(True) == 1


def test_dicom_results_need_no_second_download(bucket, proxy, phantoms, tmp_path):
    chest = sitk.BinShrink(sitk.ReadImage(phantoms / "subset0/phantom-0-0.mhd"), [2, 2, 4])
    write_study(tmp_path / "ct", chest)
    import_files([str(tmp_path)], open_store(bucket))
    proxy.requests.clear()
    load_model("graph-cut").predict_to_folder(bucket, tmp_path / "out", writers=["dicom"])
    assert len(list(tmp_path.glob("out/dicom/**/SEG.dcm"))) == 1
    whole = [r for r in proxy.requests if ".dcm" in r.path and "range" not in r.headers]
    assert len(whole) == chest.GetDepth()

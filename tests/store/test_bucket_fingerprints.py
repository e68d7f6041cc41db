"""A scan is known by its content, however it was put into a bucket."""

import base64
import hashlib
import os

import boto3
import pytest
from boto3.s3.transfer import TransferConfig

from hilum.datasets.importing.copying import import_files
from hilum.datasets.joining import add_source_cases
from hilum.datasets.layouts.annotated_scans import index_source
from hilum.datasets.layouts.prediction_sources import list_unlabelled_scans
from hilum.errors import HilumError
from hilum.models.seen import SeenData, make_seen_data_check
from hilum.spec.data import DataSpec
from hilum.store import open_store
from hilum.store.s3 import S3Store
from tests.support.minio import Minio
from tests.support.programs import program

MIB = 1 << 20
CONTENT = bytes(range(256)) * (11 * MIB // 256)
KMS = {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": "test-key"}
SPEC = DataSpec(source="-")


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    """One that can encrypt."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MINIO_KMS_SECRET_KEY", f"test-key:{base64.b64encode(bytes(32)).decode()}")
        with Minio(program("minio"), tmp_path_factory.mktemp("minio")) as server:
            yield server


def upload(path, uri, part_mib=64, encryption=None):
    client = boto3.Session().client(
        "s3", endpoint_url=os.environ["HILUM_S3_ENDPOINT"], verify=os.environ["HILUM_S3_CA_FILE"]
    )
    parts = TransferConfig(multipart_threshold=part_mib * MIB, multipart_chunksize=part_mib * MIB)
    client.upload_file(
        str(path), *uri.removeprefix("s3://").split("/", 1), encryption, Config=parts
    )


@pytest.mark.slow
def test_copies_are_known_whatever_their_part_size_or_encryption(bucket, tmp_path):
    (scan := tmp_path / "scan.nii").write_bytes(CONTENT)
    ways = [(64, None), (5, None), (8, None), (64, KMS), (64, KMS), (5, KMS)]
    for number, way in enumerate(ways):
        upload(scan, f"{bucket}/{number}/scan.nii", *way)
    store = open_store(bucket)
    entries = list(store.entries())
    assert len({entry.stamp for entry in entries}) == len(ways)
    assert entries == [store.entry(entry.key) for entry in entries]
    assert set(map(store.fingerprint, entries)) == {hashlib.sha256(CONTENT).hexdigest()}

    manifest = list_unlabelled_scans(open_store(str(tmp_path)), SPEC, {})[0]
    add_source_cases(manifest, "copies", list_unlabelled_scans(store, SPEC, {})[0])
    assert list(manifest.cases) == ["scan"]

    for number in range(len(ways)):
        assert import_files([str(scan)], open_store(f"{bucket}/{number}")).already_there == 1


@pytest.fixture
def source(bucket, phantoms):
    import_files([str(phantoms)], store := open_store(bucket))
    return store


def fingerprints(manifest):
    return {scan: case.fingerprint for scan, case in manifest.cases.items()}


@pytest.mark.slow
def test_a_bucket_is_hashed_once_and_like_a_folder(source, phantoms, monkeypatch):
    manifest, known = index_source(source, SPEC, {})
    in_folder = index_source(open_store(str(phantoms)), SPEC, {})[0]
    assert fingerprints(manifest) == fingerprints(in_folder)
    monkeypatch.setattr(S3Store, "fingerprint", lambda *_: pytest.fail("it is read again"))
    assert fingerprints(index_source(source, SPEC, known)[0]) == fingerprints(manifest)


@pytest.mark.slow
def test_stored_etags_are_not_taken_for_hashes(source):
    manifest, known = index_source(source, SPEC, {})
    for metadata in known.values():
        metadata.fingerprint = metadata.stamp
    assert fingerprints(index_source(source, SPEC, known)[0]) == fingerprints(manifest)


@pytest.mark.slow
def test_an_object_that_was_replaced_since_the_listing_gets_no_fingerprint(bucket):
    store = open_store(bucket)
    store.write("scan", b"one")
    (listed,) = store.entries()
    store.write("scan", b"two")
    with pytest.raises(HilumError, match="changed while it was indexed"):
        store.fingerprint(listed)


def test_a_released_model_knows_a_renamed_copy_by_its_etag(bucket, tmp_path):
    (scan := tmp_path / "scan.nii").write_bytes(CONTENT[:1000])
    upload(scan, f"{bucket}/renamed.nii")
    store = open_store(bucket)
    released = hashlib.sha256(" ".join(sorted([".nii", store.entry("renamed.nii").stamp])).encode())
    has_seen = make_seen_data_check(
        [SeenData.from_ids(["scan"], ["scan"], [released.hexdigest()[:16]])]
    )
    assert has_seen(list_unlabelled_scans(store, SPEC, {})[0].cases["renamed"])

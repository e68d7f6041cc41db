"""A store in an S3 bucket, on Amazon or any compatible server."""

import base64
import hashlib
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import Lock
from typing import IO, TYPE_CHECKING, Any, TypeVar, cast

import boto3
from botocore.config import Config

from hilum.errors import HilumError, RefusalError
from hilum.memo import recall
from hilum.settings import Settings
from hilum.store.base import PART_BYTES, Entry, ObjectInfo, Store, hash_if_whole, hash_stream
from hilum.store.outages import call_with_retries
from hilum.store.s3_errors import (
    ConflictError,
    ExpiredCredentialsError,
    raise_first_error,
    translate_errors,
)

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

ResponseT = TypeVar("ResponseT")

PARALLEL_DOWNLOADS = 8
MOST_PARTS = 10_000
CONFLICT_PAUSES_S = (0.2, 0.5, 1, 2, 4)
PROBE_KEY = ".hilum-probe"  # hidden, so no listing has it
DIGESTS = "hilum-digests"  # the metadata in which a small object keeps its MD5 and SHA-256


class S3Store(Store):
    discards_at_once = 1000  # the most that S3 takes

    def __init__(self, uri: str, settings: Settings) -> None:
        self.uri, self._settings = uri.rstrip("/"), settings
        self._bucket, _, prefix = self.uri.removeprefix("s3://").partition("/")
        self._prefix = f"{prefix}/" if prefix else ""
        self._is_proven, self._proving = False, Lock()
        with translate_errors(self.uri_for("")):
            self._client = recall("S3 client", partial(_connect, settings))

    def entries(self, folder: str = "") -> Iterator[Entry]:
        return (Entry(key, f"{item['Size']}:{item['ETag']}") for key, item in self._list(folder))

    def inventory(self, folder: str) -> Iterator[ObjectInfo]:
        return (
            ObjectInfo(key, item["Size"], item["LastModified"]) for key, item in self._list(folder)
        )

    def unfinished(self, folder: str, likely_keys: Sequence[str] = ()) -> Iterator[ObjectInfo]:
        uploads = {
            (upload["Key"].removeprefix(self._prefix), upload["UploadId"]): upload["Initiated"]
            for key in (f"{folder}/" if folder else "", *likely_keys)
            for page in self._pages(key, "list_multipart_uploads", Prefix=self._prefix + key)
            for upload in page.get("Uploads", [])
        }
        for (key, upload), begun in uploads.items():
            with suppress(FileNotFoundError):  # ended this moment
                pages = self._pages(key, "list_parts", Key=self._prefix + key, UploadId=upload)
                parts = [part for page in pages for part in page.get("Parts", [])]
                written = max([begun, *(part["LastModified"] for part in parts)])
                yield ObjectInfo(key, sum(part["Size"] for part in parts), written, upload)

    def discard(self, *infos: ObjectInfo) -> None:
        for info in (info for info in infos if info.upload):
            with suppress(FileNotFoundError):
                self._call("abort_multipart_upload", info.key, UploadId=info.upload)
        objects: list[Any] = [{"Key": self._prefix + one.key} for one in infos if not one.upload]

        def delete_all() -> None:
            wanted: Any = {"Objects": objects, "Quiet": True}
            raise_first_error(self._client.delete_objects(Bucket=self._bucket, Delete=wanted))

        if objects:
            self._request("", delete_all)

    def prune(self, folder: str) -> None:
        """A bucket has no folders."""

    def _pages(self, key: str, request: Any, **query: str) -> list[Any]:
        query |= {"Bucket": self._bucket}
        return self._request(
            key, lambda: list(self._client.get_paginator(request).paginate(**query))
        )

    def _list(self, folder: str) -> Iterator[tuple[str, Any]]:
        prefix = self._prefix + (f"{folder}/" if folder else "")
        query: dict[str, Any] = {"Bucket": self._bucket, "Prefix": prefix}
        while True:
            page = self._request(folder, lambda: self._client.list_objects_v2(**query))
            for item in page.get("Contents", []):
                key = item["Key"].removeprefix(self._prefix)
                # As in a folder, hidden names are left out. So are folder markers and "..".
                if all(part and not part.startswith(".") for part in key.split("/")):
                    yield key, item
            if not page["IsTruncated"]:
                return
            query["ContinuationToken"] = page["NextContinuationToken"]

    def entry(self, key: str) -> Entry:
        return Entry(key, _stamp(self._call("head_object", key)))

    def fingerprint(self, entry: Entry) -> str:
        # An ETag is no hash of the content: it also depends on part sizes and on encryption.
        digest, stamp = self._digest_and_stamp(entry.key)
        if stamp != entry.stamp:  # the old ETag could return, and would then get this digest
            raise HilumError(
                f"{self.uri_for(entry.key)} changed while it was indexed. Start the run again.",
                "SourceChanged",
            )
        return digest

    def read(self, key: str, first_bytes: int | None = None) -> bytes:
        return self._download(key, first_bytes)[0]

    def read_part(self, key: str, offset: int, size_bytes: int) -> bytes:
        return self._download(key, size_bytes, offset)[0]

    def peek(self, entry: Entry, first_bytes: int) -> tuple[bytes, str | None]:
        start, response = self._download(entry.key, first_bytes)
        if not entry.stamp.endswith(f":{response.get('ETag')}"):  # changed since it was listed
            return start, None
        # A tool may keep the metadata of an object that it rewrites, but the ETag then changes.
        md5, _, sha256 = response.get("Metadata", {}).get(DIGESTS, "").partition("-")
        is_current = response["ETag"] == f'"{md5}"'
        return start, sha256 if is_current else hash_if_whole(entry, start, first_bytes)

    def _download(
        self, key: str, size: int | None, start: int = 0
    ) -> tuple[bytes, Mapping[str, Any]]:
        part: dict[str, Any] = {"Range": f"bytes={start}-{start + size - 1}"} if size else {}

        def download() -> tuple[bytes, Mapping[str, Any]]:
            response = self._client.get_object(**self._place(key), **part)
            with response["Body"]:
                return response["Body"].read(size), response

        try:
            return self._request(key, download)
        except EOFError:  # an empty object has no range
            return b"", {}

    def write(self, key: str, data: bytes) -> None:
        self._put(key, data)

    def create(self, key: str, data: bytes) -> bool:
        self.require_conditional_writes()
        return _write_if_absent(partial(self._put, key, data))

    def require_conditional_writes(self) -> None:
        probe = partial(_write_if_absent, partial(self._put, PROBE_KEY, b""))
        with self._proving:
            if not self._is_proven and probe() and probe():  # the first may create it
                raise RefusalError(
                    f"{self.uri} ignores conditional writes (If-None-Match), so runs and imports "
                    "could overwrite each other's files. Use a server that honours them, such as "
                    "Amazon S3, MinIO or SeaweedFS."
                )
            self._is_proven = True

    def upload(self, key: str, path: Path) -> None:
        if path.stat().st_size < PART_BYTES:  # boto3's own transfer is slow to set up
            self._put(key, path.read_bytes())
        else:
            self._request(key, lambda: self._client.upload_file(str(path), **self._place(key)))

    def stream(self, key: str, content: IO[bytes], size_bytes: int, *, replace: bool) -> bool:
        # boto3's own transfers can neither outlast an outage nor insist that a key is absent.
        send: Callable[..., None]
        if size_bytes < PART_BYTES:
            send = partial(self._put, key, content.read())
        else:
            send = partial(self._put_in_parts, key, content, size_bytes)
        if replace:
            send()
            return True
        self.require_conditional_writes()
        return _write_if_absent(send)

    def _put(self, key: str, data: bytes, **options: Any) -> None:
        if len(data) < PART_BYTES:
            options["Metadata"] = {
                DIGESTS: f"{_md5(data).hex()}-{hashlib.sha256(data).hexdigest()}"
            }
        self._call("put_object", key, Body=data, **options)

    def _put_in_parts(self, key: str, content: IO[bytes], size: int, **condition: str) -> None:
        content.seek(0)  # after a conflict, Amazon needs a new upload of every part
        upload = {"UploadId": self._call("create_multipart_upload", key)["UploadId"]}
        parts: list[Any] = []
        try:
            while part := content.read(max(PART_BYTES, size // MOST_PARTS + 1)):
                number = {"PartNumber": len(parts) + 1}
                response = self._call("upload_part", key, Body=part, **upload, **number)
                parts.append(number | {"ETag": response["ETag"]})
            # Some servers ignore the condition on an upload in parts.
            with suppress(FileNotFoundError):
                if condition and self.entry(key):
                    raise FileExistsError(key)
            whole = {"MultipartUpload": {"Parts": parts}}
            self._call("complete_multipart_upload", key, **upload, **whole, **condition)
        except BaseException:
            with suppress(FileNotFoundError, HilumError), translate_errors(self.uri_for(key)):
                self._client.abort_multipart_upload(**self._place(key), **upload)
            raise

    def sha256(self, key: str) -> str:
        return self._digest_and_stamp(key)[0]

    def _digest_and_stamp(self, key: str) -> tuple[str, str]:
        def download() -> tuple[str, str]:
            response = self._client.get_object(**self._place(key))
            with response["Body"] as body:
                return hash_stream(cast(IO[bytes], body)), _stamp(response)

        return self._request(key, download)

    def delete(self, key: str) -> None:
        self._call("delete_object", key)

    def fetch(self, keys: Sequence[str], scratch: Path) -> Path:
        return self.fetch_versions([Entry(key, "") for key in keys], scratch)

    def fetch_versions(self, entries: Sequence[Entry], scratch: Path) -> Path:
        def download(entry: Entry) -> None:
            copy = scratch / entry.key
            copy.parent.mkdir(parents=True, exist_ok=True)
            stamp = self._request(entry.key, partial(self._copy, entry.key, copy))
            if entry.stamp not in ("", stamp):
                copy.unlink()
                raise FileNotFoundError(f"{self.uri_for(entry.key)} has changed.")

        with ThreadPoolExecutor(PARALLEL_DOWNLOADS) as pool:
            list(pool.map(download, [one for one in entries if not (scratch / one.key).exists()]))
        return scratch

    def _copy(self, key: str, copy: Path) -> str:
        """Download an object whole or not at all, and return its stamp."""
        response = self._client.get_object(**self._place(key))
        with response["Body"]:
            if response["ContentLength"] < PART_BYTES:
                draft = copy.with_name(f".{uuid.uuid4().hex}")
                draft.write_bytes(response["Body"].read())
                draft.replace(copy)
                return _stamp(response)
        # boto3's own transfer gets several parts at once, but is slow to set up.
        self._client.download_file(**self._place(key), Filename=str(copy))
        return _stamp(self._client.head_object(**self._place(key)))

    def _place(self, key: str) -> dict[str, Any]:
        return {"Bucket": self._bucket, "Key": self._prefix + key}

    def _call(self, operation: str, key: str, **options: Any) -> Any:
        options |= self._place(key)
        return self._request(key, lambda: getattr(self._client, operation)(**options))

    def _request(self, key: str, request: Callable[[], ResponseT]) -> ResponseT:
        def attempt() -> ResponseT:
            try:
                with translate_errors(self.uri_for(key)):
                    return request()
            except ExpiredCredentialsError:  # a client reads the credentials file only once
                with translate_errors(self.uri_for(key)):
                    self._client = _connect(self._settings)
                raise

        return call_with_retries(attempt)


def _connect(settings: Settings) -> "S3Client":
    config = Config(
        s3={"addressing_style": settings.s3_addressing},
        # Some compatible servers reject the checksums that boto3 sends by default.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
        retries={"mode": "standard"},
        connect_timeout=10,
        max_pool_connections=4 * PARALLEL_DOWNLOADS,
    )
    ca_file = str(settings.s3_ca_file) if settings.s3_ca_file else None
    client = boto3.Session().client(
        "s3", endpoint_url=settings.s3_endpoint, verify=ca_file, config=config
    )
    for operation in ("PutObject", "UploadPart", "DeleteObjects"):
        client.meta.events.register(f"before-call.s3.{operation}", _add_content_md5)
    return client


def _add_content_md5(params: dict[str, Any], **_: object) -> None:
    """Add the one checksum that every server takes. A bucket with Object Lock demands one."""
    if not isinstance(data := params["body"], bytes):
        data = params["body"].read()
        params["body"].seek(0)
    params["headers"]["Content-MD5"] = base64.b64encode(_md5(data)).decode()


def _md5(data: bytes) -> bytes:
    return hashlib.md5(data, usedforsecurity=False).digest()


def _write_if_absent(write: Callable[..., None]) -> bool:
    pauses_s = list(CONFLICT_PAUSES_S)
    while True:
        try:
            write(IfNoneMatch="*")
            return True
        except FileExistsError:
            return False
        except ConflictError:  # Amazon's response until the other writer has won or lost
            if not pauses_s:
                raise
            time.sleep(pauses_s.pop(0))


def _stamp(response: Mapping[str, Any]) -> str:
    return f"{response['ContentLength']}:{response['ETag']}"

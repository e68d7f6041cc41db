"""A store in an S3 bucket, on Amazon or any compatible server."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import boto3
from boto3.exceptions import Boto3Error
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError, SSLError

from hilum.errors import HilumError, RefusalError
from hilum.settings import Settings
from hilum.store.base import Entry, Store

PARALLEL_DOWNLOADS = 8
CHECK_CREDENTIALS = "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and the bucket's policy."
CURES = {
    "NoSuchBucket": "Create the bucket, or check its name and HILUM_S3_ENDPOINT.",
    "InvalidAccessKeyId": CHECK_CREDENTIALS,
    "SignatureDoesNotMatch": CHECK_CREDENTIALS,
    "AccessDenied": CHECK_CREDENTIALS,
    "403": CHECK_CREDENTIALS,
}


class _ConflictError(HilumError):
    pass


class S3Store(Store):
    def __init__(self, uri: str, settings: Settings) -> None:
        self.uri = uri.rstrip("/")
        self._bucket, _, prefix = self.uri.removeprefix("s3://").partition("/")
        self._prefix = f"{prefix}/" if prefix else ""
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
        with self._explained(""):
            self._client = boto3.Session().client(
                "s3", endpoint_url=settings.s3_endpoint, verify=ca_file, config=config
            )

    def entries(self, folder: str = "") -> Iterator[Entry]:
        prefix = self._prefix + (f"{folder}/" if folder else "")
        pages = self._client.get_paginator("list_objects_v2")
        with self._explained(folder):
            for page in pages.paginate(Bucket=self._bucket, Prefix=prefix):
                for item in page.get("Contents", []):
                    key = item["Key"].removeprefix(self._prefix)
                    # As in a folder, hidden names are left out. So are folder markers and "..".
                    if all(part and not part.startswith(".") for part in key.split("/")):
                        yield Entry(key, f"{item['Size']}:{item['ETag']}")

    def entry(self, key: str) -> Entry:
        with self._explained(key):
            head = self._client.head_object(Bucket=self._bucket, Key=self._prefix + key)
        return Entry(key, f"{head['ContentLength']}:{head['ETag']}")

    def fingerprint(self, entry: Entry) -> str:
        return entry.stamp  # the server derives an ETag from the content, so nothing is read

    def read(self, key: str, first_bytes: int | None = None) -> bytes:
        with self._explained(key):
            body = self._client.get_object(Bucket=self._bucket, Key=self._prefix + key)["Body"]
            with body:
                return body.read(first_bytes)

    def write(self, key: str, data: bytes) -> None:
        with self._explained(key):
            self._client.put_object(Bucket=self._bucket, Key=self._prefix + key, Body=data)

    def create(self, key: str, data: bytes) -> bool:
        while True:
            try:
                with self._explained(key):
                    self._client.put_object(
                        Bucket=self._bucket, Key=self._prefix + key, Body=data, IfNoneMatch="*"
                    )
                return True
            except FileExistsError:
                return False
            except _ConflictError:  # Amazon's answer until the other writer has won or lost
                time.sleep(0.2)

    def upload(self, key: str, path: Path) -> None:
        with self._explained(key):
            self._client.upload_file(str(path), self._bucket, self._prefix + key)

    def delete(self, key: str) -> None:
        with self._explained(key):
            self._client.delete_object(Bucket=self._bucket, Key=self._prefix + key)

    def fetch(self, keys: Sequence[str], scratch: Path) -> Path:
        def download(key: str) -> None:
            (scratch / key).parent.mkdir(parents=True, exist_ok=True)
            with self._explained(key):
                self._client.download_file(self._bucket, self._prefix + key, str(scratch / key))

        with ThreadPoolExecutor(PARALLEL_DOWNLOADS) as pool:
            list(pool.map(download, [key for key in keys if not (scratch / key).exists()]))
        return scratch

    @contextmanager
    def _explained(self, key: str) -> Iterator[None]:
        uri = self.uri_of(key)
        try:
            yield
        except ClientError as error:
            code = error.response["Error"].get("Code", "")
            if code in ("NoSuchKey", "404"):
                raise FileNotFoundError(f"{uri} does not exist") from None
            if code == "PreconditionFailed":
                raise FileExistsError(uri) from None
            if code == "ConditionalRequestConflict":
                raise _ConflictError(f"{uri} is being written by another process.") from None
            if code in CURES:
                raise RefusalError(f"{uri}: the server answers {code}. {CURES[code]}") from None
            raise HilumError(f"{uri}: {error}") from None
        except NoCredentialsError:
            raise RefusalError(f"{uri}: there are no credentials. {CHECK_CREDENTIALS}") from None
        except SSLError as error:
            cure = "If a private authority signed its certificate, set HILUM_S3_CA_FILE."
            raise RefusalError(f"{uri}: {error}. {cure}") from None
        except (BotoCoreError, Boto3Error) as error:
            raise HilumError(f"{uri}: {error}. Check the server and HILUM_S3_ENDPOINT.") from None

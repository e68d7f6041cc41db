"""What boto3's errors mean, and what to do about each."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any

from boto3.exceptions import Boto3Error, RetriesExceededError, S3UploadFailedError
from botocore import exceptions
from urllib3.exceptions import HTTPError

from hilum.errors import (
    NO_SPACE_WORDS,
    DiskFullError,
    HilumError,
    RefusalError,
    StoreUnavailableError,
)
from hilum.store.base import MAKE_ROOM

CHECK_CREDENTIALS = "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and the bucket's policy."
CHECK_SERVER = "Check the server and HILUM_S3_ENDPOINT."
CURES = {
    "NoSuchBucket": "Create the bucket, or check its name and HILUM_S3_ENDPOINT.",
    "InvalidAccessKeyId": CHECK_CREDENTIALS,
    "SignatureDoesNotMatch": CHECK_CREDENTIALS,
    "AccessDenied": CHECK_CREDENTIALS,
    "403": CHECK_CREDENTIALS,
    "InvalidToken": "Check AWS_SESSION_TOKEN.",
    "RequestTimeTooSkewed": "Set the clocks of this machine and of the server.",
    "NotImplemented": "It lacks a part of S3 that Hilum needs, such as conditional writes.",
}
RENEW_CREDENTIALS = (
    "Renew them. Work under way goes on once the credentials file has new ones; if they are in "
    "AWS_SESSION_TOKEN, start the run again, which keeps its finished steps."
)
BROKEN_LINK = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    RetriesExceededError,
    HTTPError,
)
BUSY = (
    HTTPStatus.REQUEST_TIMEOUT,
    HTTPStatus.TOO_MANY_REQUESTS,
    HTTPStatus.INTERNAL_SERVER_ERROR,
    HTTPStatus.BAD_GATEWAY,
    HTTPStatus.SERVICE_UNAVAILABLE,
    HTTPStatus.GATEWAY_TIMEOUT,
)
BUSY_CODES = ("RequestTimeout", "InternalError", "SlowDown")  # these also come with 400 or 200


class ConflictError(HilumError):
    pass


class ExpiredCredentialsError(StoreUnavailableError):
    pass


def raise_first_error(response: Mapping[str, Any]) -> None:
    """Raise the first failure in a batch of deletions, which succeeds as a whole regardless."""
    for error in response.get("Errors", []):
        if error["Code"] != "NoSuchKey":
            failure: Any = {"Error": error, "ResponseMetadata": response["ResponseMetadata"]}
            raise exceptions.ClientError(failure, "DeleteObjects")


@contextmanager
def translate_errors(uri: str) -> Iterator[None]:
    try:
        yield
    except S3UploadFailedError as error:  # raised while handling the server's response
        raise _translate_error(uri, error.__context__ or error) from None
    except (exceptions.ClientError, exceptions.BotoCoreError, Boto3Error, HTTPError) as error:
        raise _translate_error(uri, error) from None


def _translate_error(uri: str, error: BaseException) -> Exception:
    if isinstance(error, exceptions.ClientError):
        return _translate_response(uri, error)
    if isinstance(error, exceptions.NoCredentialsError):
        return RefusalError(f"{uri}: there are no credentials. {CHECK_CREDENTIALS}")
    if isinstance(error, exceptions.SSLError) and "EOF" not in str(error):  # EOF: it went down
        remedy = "If a private CA signed its certificate, set HILUM_S3_CA_FILE."
        return RefusalError(f"{uri}: {error}. {remedy}")
    kind = StoreUnavailableError if isinstance(error, BROKEN_LINK) else HilumError
    return kind(f"{uri}: {error}. {CHECK_SERVER}")


def _translate_response(uri: str, error: exceptions.ClientError) -> Exception:
    code = error.response["Error"].get("Code", "")
    status = error.response["ResponseMetadata"]["HTTPStatusCode"]
    if code in ("NoSuchKey", "NoSuchUpload", "404"):
        return FileNotFoundError(f"{uri} does not exist")
    if code == "PreconditionFailed":
        return FileExistsError(uri)
    if code == "ConditionalRequestConflict":
        return ConflictError(f"{uri} is being written by another process. Try again later.")
    if code == "InvalidRange":
        return EOFError(uri)
    if code in ("ExpiredToken", "TokenRefreshRequired", "400"):  # a HEAD's response has no code
        return ExpiredCredentialsError(
            f"{uri}: the server answers {code}, as when temporary credentials have expired. "
            + RENEW_CREDENTIALS
        )
    if code in CURES:
        return RefusalError(f"{uri}: the server answers {code}. {CURES[code]}")
    full = status == HTTPStatus.INSUFFICIENT_STORAGE or code.endswith("QuotaExceeded")
    if full or NO_SPACE_WORDS.search(str(error)):
        return DiskFullError(f"{uri} cannot be written: the server is full ({code}). {MAKE_ROOM}")
    if code == "IncompleteBody":  # a broken link, or MinIO's disk filling up under the upload
        return StoreUnavailableError(f"{uri}: {error} Check the network, and the server's disks.")
    if status in BUSY or code in BUSY_CODES:
        return StoreUnavailableError(f"{uri}: {error}. {CHECK_SERVER}")
    return HilumError(f"{uri}: {error}")

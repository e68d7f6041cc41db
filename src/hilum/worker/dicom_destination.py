"""Where a run keeps DICOM files. They hold patients' names, so it is never the store."""

from pathlib import Path

from hilum.errors import RefusalError
from hilum.settings import read_settings
from hilum.store import Store, absolute_uri, open_store


def open_dicom_destination(folder: str, store: Store) -> Store:
    """Open a folder of the site's destination for DICOM files."""
    destination = absolute_uri(read_settings().dicom_destination)
    uri = f"{destination}/{folder}"
    inner, outer = (u if "://" in u else str(Path(u).resolve()) for u in (uri, store.uri))
    if f"{inner}/".startswith(f"{outer.rstrip('/')}/"):
        raise RefusalError(
            f"DICOM files hold patients' names, and {uri} is within the store. Set "
            "HILUM_DICOM_DESTINATION, or the chart's dicom.destination, to a place outside it."
        )
    return open_store(uri)

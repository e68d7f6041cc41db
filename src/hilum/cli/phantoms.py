"""`hilum phantoms`: write synthetic scans to try things on."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from hilum.errors import RefusalError, list_few
from hilum.store import open_store


def phantoms(
    uri: Annotated[str, typer.Argument(help="A folder or s3:// URI.")],
    subsets: Annotated[
        int, typer.Option(metavar="N", min=1, max=100, help="How many subsetN folders.")
    ] = 5,
    scans: Annotated[
        int, typer.Option(metavar="N", min=1, max=100, help="How many scans in each.")
    ] = 3,
) -> None:
    """Write synthetic scans (phantoms) in LUNA16's layout, to try Hilum on.

    Asking for more scans later leaves the earlier ones unchanged.
    """
    from hilum.datasets.phantoms import write_phantoms

    target = open_store(uri)
    with TemporaryDirectory() as folder:
        write_phantoms(Path(folder), subsets, scans)
        files = {path.relative_to(folder).as_posix(): path for path in Path(folder).rglob("*.*")}
        if foreign := [entry.key for entry in target.entries() if entry.key not in files]:
            raise RefusalError(
                f"{target.uri} holds other files: {list_few(foreign)}. Name an empty place."
            )
        for key, path in files.items():
            if not _is_replaceable(path, target.read_if_present(key)):
                raise RefusalError(
                    f"{target.uri_for(key)} exists and has other content. "
                    "Name an empty place, or delete that file."
                )
        for key, path in files.items():
            target.upload(key, path)


def _is_replaceable(phantom_file: Path, present: bytes | None) -> bool:
    """Tell whether nothing is lost by replacing `present`. More phantoms add lines to tables."""
    if present is None:
        return True
    if phantom_file.suffix == ".csv":
        return set(present.splitlines()) <= set(phantom_file.read_bytes().splitlines())
    return present == phantom_file.read_bytes()

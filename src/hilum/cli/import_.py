"""`hilum import`: files, archives or a PACS's series into a bucket or a folder."""

from dataclasses import asdict
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from hilum.cli.common import AsJson, print_json, show_progress
from hilum.errors import HilumError, RefusalError, list_few, pluralise
from hilum.settings import read_settings
from hilum.spec.query import SERVER_SCHEME, Query
from hilum.store import Store, open_store
from hilum.store.outages import retry_outages

SERVER_SCHEMES = ("http://", "https://", SERVER_SCHEME)


def import_(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE", help="Folders, files and zip archives, or a DICOMweb server."
        ),
    ],
    uri: Annotated[str, typer.Argument(metavar="URI", help="A folder or s3://bucket/prefix.")],
    replace: Annotated[
        bool, typer.Option("--replace", help="Overwrite existing files whose content differs.")
    ] = False,
    query: Annotated[
        list[str] | None,
        typer.Option(metavar="KEYWORD=VALUE", help="What a server's series must match."),
    ] = None,
    last_days: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, help="Only a server's studies since N days ago."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Copy files, zip archives or a PACS's series to a folder or bucket. Run it again to resume."""
    target = open_store(uri)
    next(target.entries(), None)  # a wrong address fails now, and only a later outage is waited out
    if any(source.lower().startswith(SERVER_SCHEMES) for source in sources):
        if len(sources) > 1 or replace:
            raise RefusalError("Import from one server at a time, and without --replace.")
        _import_series(sources[0], _parse_query(query or [], last_days), target, as_json)
    elif query or last_days is not None:
        raise RefusalError("--query and --last-days need a DICOMweb server's URL as the source.")
    else:
        _import_files(sources, target, replace, as_json)


def _parse_query(pairs: list[str], last_days: int | None) -> Query:
    match = {keyword: value for keyword, _, value in (pair.partition("=") for pair in pairs)}
    if len(match) < len(pairs) or not all(match.values()):
        raise RefusalError("Give each keyword once, with a value, as in --query Modality=CT.")
    if not match and last_days is None:
        raise RefusalError("Say which series to fetch, with --query or --last-days.")
    try:
        return Query(match=match, last_days=last_days)
    except ValidationError as error:
        problem = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise RefusalError(f"The query is refused: {problem}.") from None


def _import_series(address: str, query: Query, target: Store, as_json: bool) -> None:
    from hilum.datasets.importing.from_server import import_series
    from hilum.dicomweb.connection import Connection
    from hilum.dicomweb.server import Server

    with show_progress(), retry_outages(read_settings().store_patience_s):
        done = import_series(Connection(Server.at(address)), query, target)
    left = {series.uid: "it is still arriving" for series in done.arriving} | done.failed
    if as_json:
        print_json({"uri": target.uri, **asdict(done)})
    elif done.whole:
        new = len(done.whole) - done.already_there
        print(f"Series copied to {target.uri}: {new} ({done.copied_bytes / 1e6:,.0f} MB)")
        print(f"There already: {done.already_there}")
    elif not left:
        print("No series matches the query.")
    if left:
        causes = "".join(f"\n  {series}: {cause}" for series, cause in left.items())
        series = pluralise(len(left), "series is", "series are")
        raise HilumError(f"{series} left for a repeat of this command:{causes}")


def _import_files(sources: list[str], target: Store, replace: bool, as_json: bool) -> None:
    from hilum.datasets.importing.copying import import_files

    with show_progress(), retry_outages(read_settings().store_patience_s):
        imported = import_files(sources, target, replace=replace)
        check = _check_completeness(target)
    if as_json:
        print_json({"uri": target.uri, **imported._asdict(), **check})
        return
    megabytes = imported.copied_bytes / 1e6
    counts = {
        f"Files copied to {target.uri}": f"{imported.copied} ({megabytes:,.0f} MB)",
        "Of those, replacing different content": imported.replaced,
        "There already": imported.already_there,
        "Hidden or system files skipped": imported.passed_over,
    }
    print(*(f"{words}: {count}" for words, count in counts.items() if count), sep="\n")
    print(_describe_counts(**check))


def _check_completeness(target: Store) -> dict[str, Any]:
    """Look for listed scans that are missing. A bad table is no failure: the files are copied."""
    from hilum.datasets.completeness import find_listed_and_missing

    try:
        listed, missing = find_listed_and_missing(target)
    except RefusalError as refusal:
        return {"listed": None, "missing": None, "unchecked": str(refusal)}
    return {"listed": len(listed), "missing": missing, "unchecked": None}


def _describe_counts(listed: int | None, missing: list[str] | None, unchecked: str | None) -> str:
    if unchecked:
        return f"Missing scans were not looked for: {unchecked}"
    if missing:
        return (
            f"{len(missing):,} of the {listed:,} scans that the tables list are missing or "
            f"incomplete: {list_few(missing)}. With --json, all are named."
        )
    if listed == 1:
        return "The listed scan is there."
    return f"All {listed:,} listed scans are there." if listed else "No table there lists scans."

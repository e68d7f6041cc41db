"""Finding the scans that a source's tables list but that are missing. No voxels are read."""

from hilum.datasets.discovery import find_scans, list_visible_entries, read_metadata
from hilum.datasets.layouts.image_cases import read_image_metadata
from hilum.datasets.layouts.image_tables import read_table_cases
from hilum.datasets.layouts.table_choice import find_table
from hilum.formats.findings import read_nodules, read_scan_list
from hilum.formats.source_tables import SCAN_LISTS, SourceTables
from hilum.spec.data import Source
from hilum.store import Store


def find_listed_and_missing(source: Store) -> tuple[list[str], list[str]]:
    """Return the ids of the scans that the tables list, and of those that are missing.

    A scan without its data file or header, or an image without its mask, counts as missing.
    """
    entries = list_visible_entries(source)
    keys = [entry.key for entry in entries]
    tables = SourceTables(source, keys, scans=())
    listed = set(tables.read("scanList", None, SCAN_LISTS, read_scan_list))
    listed |= tables.read("annotations", None, ["annotations"], read_nodules).keys()
    if listed:
        found = find_scans(source, read_metadata(source, entries, {}))
        return sorted(listed), sorted(listed - {case.id for case in found if not case.refusal})

    key, table = find_table(source, Source(source=source.uri), keys, ["image"])
    cases = (
        read_table_cases(source, key, table, read_image_metadata(source, {}, entries))
        if table
        else []
    )
    return sorted(case.id for case in cases), sorted(case.id for case in cases if case.refusal)

from hilum.datasets.importing.from_server import import_series
from hilum.dicomweb.connection import Connection
from hilum.dicomweb.searching import find_series
from hilum.dicomweb.server import Server
from hilum.spec.query import Query
from hilum.store import open_store


def connect(url, **options):
    return Connection(Server.at(url), **options)


def found(url, last_days=None, **match):
    query = Query(match=match, last_days=last_days)
    return {series.uid for series in find_series(connect(url), query)}


def fetch(url, target, **match):
    query = Query(match=match or {"PatientID": "*"})
    return import_series(connect(url), query, open_store(str(target)))


def contents(folder):
    return sorted(path.read_bytes() for path in folder.rglob("*") if path.is_file())

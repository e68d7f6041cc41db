import json
import random
import shutil
import zipfile

import pytest

from hilum.cli.import_ import import_
from hilum.datasets.discovery import list_visible_entries
from hilum.datasets.importing import copying as importing
from hilum.datasets.importing.copying import import_files
from hilum.datasets.layouts.annotated_scans import index_source
from hilum.errors import RefusalError
from hilum.spec.data import DataSpec
from hilum.store import open_store
from hilum.store.base import PART_BYTES
from tests.support.archives import contents, write_files, write_zip

LARGE = random.Random(0).randbytes(PART_BYTES + 5)  # a bucket takes it in parts


@pytest.fixture(params=["folder", "s3"])
def target(request, tmp_path):
    root = tmp_path if request.param == "folder" else request.getfixturevalue("bucket")
    return open_store(f"{root}/the target")


@pytest.fixture
def folder(tmp_path):
    return open_store(str(tmp_path / "target"))


def bring(target, *sources, **options):
    return import_files([*map(str, sources)], target, **options)


def reported(capsys, target, *sources):
    capsys.readouterr()
    import_([*map(str, sources)], target.uri, as_json=True)
    return json.loads(capsys.readouterr().out)


def test_a_folder_of_cc_cciis_archives_comes_in_as_its_classes(folder, tmp_path):
    archives = {
        "COVID19-1.zip": "NCP/1/10/0000.png",
        "NCP/COVID19-2.zip": "NCP/2/20/0000.png",
        "CP-1.zip": "CP/3/30/0000.png",
        "Normal-27.zip": "Normal/4/40/0000.png",
    }
    (tmp_path / "download/NCP").mkdir(parents=True)
    for name, member in (archives | {"Normal-5.zip": "Normal/one patient.png"}).items():
        write_zip(tmp_path / "download" / name, {member: b"x"})
    bring(folder, tmp_path / "download")
    assert set(contents(folder)) == {*archives.values(), "Normal-5/Normal/one patient.png"}


def test_luna16_comes_in_as_it_is_published(phantoms, folder, tmp_path, capsys):
    files = contents(open_store(str(phantoms)))
    for subset in (f"subset{n}" for n in range(4)):
        own = {key: data for key, data in files.items() if key.startswith(subset)}
        write_zip(tmp_path / f"{subset}.zip", own | {f"__MACOSX/{subset}/._a.mhd": b"x"})
    tables = {f"evaluationScript/annotations/{k}": files[k] for k in files if k.endswith(".csv")}
    script = write_zip(tmp_path / "evaluationScript.zip", tables)
    subsets = sorted(tmp_path.glob("subset*.zip"))

    first = reported(capsys, folder, *subsets[:3], script, phantoms / "annotations.csv")
    assert (first["listed"], first["missing"], first["passed_over"]) == (4, ["phantom-3-0"], 3)
    second = reported(capsys, folder, *subsets)
    assert (second["copied"], second["already_there"], second["missing"]) == (2, 6, [])

    sources = folder, open_store(str(phantoms))
    imported, original = (index_source(s, DataSpec(source=s.uri), {})[0].cases for s in sources)
    assert [case.model_dump(exclude={"stamps"}) for case in imported.values()] == [
        case.model_dump(exclude={"stamps"}) for case in original.values()
    ]


def test_images_that_a_table_lists_are_looked_for(folder, tmp_path, capsys):
    table = b"image,label,mask\n1.png,a,\n2.png,b,\n3.png,b,gone.png"
    source = write_files(tmp_path / "in", {"labels.csv": table, "1.png": b"1", "3.png": b"3"})
    assert reported(capsys, folder, source)["missing"] == ["2.png", "3.png"]
    write_files(source, {"annotations.csv": b"who,what\n1,2"})
    assert "annotations.csv has no header" in reported(capsys, folder, source)["unchecked"]


def test_what_tells_patients_and_subsets_apart_is_kept(folder, tmp_path):
    export = write_files(tmp_path / "export", {"a/notes.xlsx": b"x", "Thumbs.db": b"x"})
    for patient in ("p1", "p2"):
        write_zip(export / f"a/{patient}.ZIP", {"DICOM\\IM1": patient, "DICOM\\": ""})
    write_zip(export / "subset0.zip", {"subset0/": "", "./subset0/é.nii": "0", ".DS_Store": ""})
    flat = write_zip(tmp_path / "subset1.zip", {"b.nii": "1"})
    bring(folder, export, flat, write_files(tmp_path / "subset2", {"c.nii": b"2"}))
    assert sorted(contents(folder)) == [
        "a/notes.xlsx",
        "a/p1/DICOM/IM1",
        "a/p2/DICOM/IM1",
        "subset0/é.nii",
        "subset1/b.nii",
        "subset2/c.nii",
    ]


def test_folders_are_not_poured_together(folder, tmp_path):
    names = ["subset0", "seg-lungs-LUNA16", "train", "test"]
    *luna16, train, test = (write_files(tmp_path / n, {f"{n}.nii": b"1"}) for n in names)
    with pytest.raises(RefusalError, match="would lose the names of train, test"):
        bring(folder, train, test)
    bring(folder, *luna16, train)
    assert contents(folder).keys() == {*(f"{name}/{name}.nii" for name in names[:2]), "train.nii"}


def test_half_replaced_files_hold_runs_off_whatever_else_is_imported(folder, tmp_path):
    bring(folder, write_zip(tmp_path / "a.zip", {"1.dcm": "old", "2.dcm": "old"}))
    files = {"1.dcm": "new", "2.dcm": "voxels"}
    archive = write_zip(tmp_path / "b.zip", files, zipfile.ZIP_STORED)
    archive.write_bytes(archive.read_bytes().replace(b"voxels", b"pixels"))
    with pytest.raises(RefusalError, match="is damaged"):
        bring(folder, archive, replace=True)
    bring(folder, write_zip(tmp_path / "other.zip", {"other": "1"}))
    with pytest.raises(RefusalError, match="has not finished"):
        list_visible_entries(folder)
    bring(folder, write_zip(archive, files), replace=True)
    assert len(list_visible_entries(folder)) == 3


def test_other_content_is_overwritten_only_when_asked(target, tmp_path, monkeypatch):
    files = {"big": LARGE, "empty": b"", "same": b"1"}
    target.write("same", b"1")
    assert bring(target, write_zip(tmp_path / "1.zip", files))[::3] == (2, 1)

    changed = files | {"big": LARGE[::-1], "new": b"2"}
    source = write_files(tmp_path / "in", changed)
    with pytest.raises(RefusalError, match=r"other content at big\. Nothing was copied"):
        bring(target, source)
    assert contents(target) == files
    assert bring(target, source, replace=True).replaced == 1
    assert contents(target) == changed

    target.write("same", b"2")
    with pytest.raises(RefusalError, match="other content at same"):
        bring(target, source)
    bring(target, source, replace=True)
    monkeypatch.setattr(importing, "_sha256", lambda _: pytest.fail("it is read again"))
    assert bring(target, source).already_there == 4


@pytest.mark.parametrize("content", [b"mine", LARGE], ids=["small", "large"])
def test_a_file_that_appears_meanwhile_is_kept(target, tmp_path, monkeypatch, content):
    monkeypatch.setattr(importing, "write_markers", lambda *_: target.write("a", b"theirs"))
    with pytest.raises(RefusalError, match="has appeared meanwhile"):
        bring(target, write_files(tmp_path / "in", {"a": content}))
    assert contents(target) == {"a": b"theirs"}
    assert not list(target.unfinished("", ["a"]))


def test_a_file_that_is_still_growing_does_not_land(folder, tmp_path, monkeypatch):
    source = write_files(tmp_path / "in", {"a": b"1"})
    monkeypatch.setattr(importing, "write_markers", lambda *_: write_files(source, {"a": b"12"}))
    with pytest.raises(RefusalError, match="a is changing"):
        bring(folder, source)
    assert not contents(folder)


def test_a_damaged_member_never_lands_and_holds_runs_off_until_it_is_mended(target, tmp_path):
    files = {"big": LARGE, "small": b"voxels", "whole": b"1"}
    archive = write_zip(tmp_path / "a.zip", files, zipfile.ZIP_STORED)
    damaged = archive.read_bytes().replace(LARGE[-8:], bytes(8)).replace(b"voxels", b"pixels")
    archive.write_bytes(damaged)
    with pytest.raises(RefusalError, match=r"a\.zip is damaged at big.*1 file was copied and 2"):
        bring(target, archive)
    assert contents(target).keys() & files.keys() == {"whole"}
    assert not list(target.unfinished("", ["big"]))

    bring(target, write_zip(tmp_path / "other.zip", {"other": b"2"}))
    with pytest.raises(RefusalError, match="has not finished"):
        list_visible_entries(target)
    assert bring(target, write_zip(archive, files)).copied == 2
    assert [entry.key for entry in list_visible_entries(target)] == [
        "big",
        "other",
        "small",
        "whole",
    ]


def test_a_run_on_a_folder_below_the_target_is_held_off_too(target, tmp_path):
    files = {"site/ct/1.dcm": b"first", "site/ct/2.dcm": b"voxels", "table.csv": b"1"}
    archive = write_zip(tmp_path / "a.zip", files, zipfile.ZIP_STORED)
    archive.write_bytes(archive.read_bytes().replace(b"voxels", b"pixels"))
    with pytest.raises(RefusalError, match="is damaged"):
        bring(target, archive)
    for below in ("site", "site/ct"):
        with pytest.raises(RefusalError, match="has not finished"):
            list_visible_entries(open_store(target.uri_for(below)))

    bring(target, write_zip(archive, files))
    assert [entry.key for entry in list_visible_entries(target)] == [*files]


def in_directory(offset, value):
    def change(data):
        at = data.index(b"PK\x01\x02") + offset
        return data[:at] + value + data[at + len(value) :]

    return change


@pytest.mark.parametrize(
    ("members", "change", "cause"),
    [
        ({"a": "1"}, lambda data: data[:-30], "cut short"),
        ({"a": "1"}, lambda _: b"<html>Not found</html>", "not a zip archive"),
        ({"a": "1"}, in_directory(8, b"\x01"), "is encrypted"),
        ({"a": "1"}, in_directory(10, b"\x09"), "Deflate64"),
        ({"a": "1"}, in_directory(40, b"\xff\xa1"), "holds the link a"),
        ({"a/../../b": "1"}, bytes, "not a relative path"),
        ({"..\\b": "1"}, bytes, "not a relative path"),
        ({"/b": "1"}, bytes, "not a relative path"),
        ({"a/hilum-import-unfinished-0.json": "{}"}, bytes, "had not finished"),
        ({"C:\\b": "1"}, bytes, "not a relative path"),
        ({"a\nb": "1"}, bytes, "not a relative path"),
        ({"__MACOSX/a": "1"}, bytes, "holds no files"),
        ({"good": "2"}, bytes, "both would be copied to good"),
        ({"good/a": "1"}, bytes, "both a file and a folder"),
    ],
)
def test_a_bad_archive_is_refused_before_anything_lands(folder, tmp_path, members, change, cause):
    good, bad = write_zip(tmp_path / "1.zip", {"good": "1"}), write_zip(tmp_path / "2.zip", members)
    bad.write_bytes(change(bad.read_bytes()))
    with pytest.raises(RefusalError, match=cause):
        bring(folder, good, bad)
    assert sorted(tmp_path.iterdir()) == [good, bad]


def test_a_cut_archive_is_not_taken_for_the_workbook_in_it(folder, tmp_path):
    inner = write_zip(tmp_path / "inner.zip", {"sheet": "1"}).read_bytes()
    outer = write_zip(tmp_path / "outer.zip", {"a.xlsx": inner, "b": LARGE}, zipfile.ZIP_STORED)
    outer.write_bytes(outer.read_bytes()[:1000])
    with pytest.raises(RefusalError, match="cut short"):
        bring(folder, outer)


def test_sources_may_agree_and_a_mistyped_command_is_refused(folder, tmp_path):
    source = write_files(tmp_path / "in", {"a": b"1"})
    archive = write_zip(tmp_path / "a.zip", {"a": "1"})
    assert bring(folder, source, source / "a", archive).copied == 1
    for arguments, cause in [
        ((open_store(str(archive)), source), "is a file"),
        ((open_store(str(source / "out")), source), "is within"),
        ((folder, tmp_path / "typo"), "does not exist"),
        ((folder, shutil.copy(archive, tmp_path / "a.tar.gz")), "Unpack it"),
    ]:
        with pytest.raises(RefusalError, match=cause):
            bring(*arguments)


@pytest.mark.parametrize("flaw", [None, "counts no disks", "has no Zip64"])
def test_an_archive_of_over_4_gb_is_read_even_where_unzip_fails(
    folder, tmp_path, monkeypatch, flaw
):
    """The members lie 3 GB apart in a sparse file."""
    files, path = {name: name.encode() for name in "abc"}, tmp_path / "large.zip"
    with monkeypatch.context() as patch, zipfile.ZipFile(path, "w") as archive:
        patch.setattr(zipfile, "ZIP64_LIMIT", 2**32 - 1)
        for number, name in enumerate(files):
            archive.start_dir = number * 3 * 10**9
            archive.writestr(name, name)
        if flaw == "has no Zip64":
            archive.getinfo("c").header_offset %= 2**32
    with path.open("r+b") as file:
        if flaw == "counts no disks":
            file.seek(-26, 2)
            file.write(bytes(4))
        elif flaw:
            file.seek(-22, 2)
            end = file.read()
            file.seek(-98, 2)
            file.write(end)
            file.truncate()
    bring(folder, path)
    assert contents(folder) == files

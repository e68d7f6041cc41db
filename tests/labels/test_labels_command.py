import base64
import io
import re

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image
from typer.testing import CliRunner

from hilum.cli import app
from hilum.errors import RefusalError
from hilum.formats.findings import read_excluded, read_nodules
from tests.support.marks import find_voxel, index_labels, lung_image, markup, write_markups

SCAN = "<i>case1"


@pytest.fixture
def labels(tmp_path):
    """Return what runs the command on a flipped scan with one lesion, which two readers marked."""
    image = lung_image(origin=(20, 20, -100), axes=np.diag([-1.0, -1, 1]))
    i, j, k = find_voxel(image, [8, -4, -90]).round().astype(int).tolist()
    image[i - 3 : i + 4, j - 3 : j + 4, k - 1 : k + 2] = 100
    for reader, length in (("anna", 8), ("ben", 10)):
        line = markup("Line", [8 - length / 2, -4, -90], [8 + length / 2, -4, -90])
        write_markups(tmp_path / f"source/{reader}/{SCAN}.mrk.json", line)
    write_markups(tmp_path / "source/anna/L.mrk.json", markup("Line", [-9, 9, -70], [-5, 9, -70]))
    sitk.WriteImage(image, tmp_path / f"source/{SCAN}.nii.gz")

    def run(*options, out="out"):
        words = ["labels", str(tmp_path / "source"), "--out", str(tmp_path / out), *options]
        return CliRunner().invoke(app, words, catch_exceptions=False).stdout

    return run


def test_the_tables_and_the_page_show_each_label_where_it_lies(labels, tmp_path):
    assert "1 nodule, 1 excluded finding " in labels("--min-readers", "2")
    nodules = read_nodules("", (tmp_path / "out/annotations.csv").read_bytes())
    excluded = read_excluded("", (tmp_path / "out/annotations_excluded.csv").read_bytes())
    assert nodules[SCAN].rows().tolist() == [[8, -4, -90, 9]]
    assert excluded[SCAN].rows().tolist() == [[-7, 9, -70, 4]]

    page = (tmp_path / "out/labels.html").read_text()
    assert SCAN not in page
    pictures = [
        np.array(Image.open(io.BytesIO(base64.b64decode(text))))[..., 0]
        for text in re.findall(r"base64,([^\"]+)", page)
    ]
    assert [view[88, 88] > 200 for view in pictures] == [False, True, True, False, False, False]
    row, column = np.argwhere(pictures[0] > 200).mean(axis=0)
    assert row < 88 < column  # anterior is up, and the patient's left is on the right


def test_neither_the_source_nor_an_earlier_result_is_overwritten(labels, tmp_path):
    with pytest.raises(RefusalError, match="outside the source"):
        labels(out="source/checked")
    labels()
    before = (tmp_path / "out/annotations.csv").read_text()
    with pytest.raises(RefusalError, match="--overwrite"):
        labels("--set", "data.minReaders=2")
    assert (tmp_path / "out/annotations.csv").read_text() == before
    assert "1 nodule," in labels("--set", "data.minReaders=2", "--overwrite")
    with pytest.raises(RefusalError, match=r"data\.coordinates"):
        labels("--set", "data.coordinates=up")


def test_an_unread_scan_is_no_negative_once_the_tables_are_copied_into_the_source(labels, tmp_path):
    sitk.WriteImage(lung_image(), tmp_path / "source/unread.nii.gz")
    labels()
    (tmp_path / "out").rename(tmp_path / "source/out")
    cases = index_labels(tmp_path / "source").cases
    assert [scan for scan, case in cases.items() if not case.refusal] == [SCAN]

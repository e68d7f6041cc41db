import pytest

from hilum.datasets.findings import read_marks, read_nodules, read_scan_list, write_marks
from hilum.errors import RefusalError
from tests.support.scans import marks

HEADER = "seriesuid,coordX,coordY,coordZ,diameter_mm\n"
CLEAN = f"{HEADER}007,-1.5,2,3,4.25\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.upper(),
        f"Nodules of 2024\n\n{CLEAN},,,,\n\n",
        HEADER + CLEAN,
        'note,Diameter (mm),coordZ,coordY,coordX,SeriesUID\n"a, b",4.25,3,2,-1.5,007',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text):
    nodules = read_nodules("t.csv", text.encode())
    assert {scan: nodules[scan].rows().tolist() for scan in nodules} == {
        "007": [[-1.5, 2, 3, 4.25]]
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"{CLEAN}a,1,x,3,4", "line 3: coordY is 'x'"),
        (f"{CLEAN}a,1,nan,3,4", "line 3: coordY is 'nan'"),
        (f"{CLEAN}a,1,2,3", "line 3: diameter_mm is ''"),
        (f"{CLEAN}a,1,5,2,3,4", "line 3: 6 values"),
        (f'{CLEAN}a,"1,234",2,3,4', "line 3: .* one decimal mark"),
        (f"{CLEAN},1,2,3,4", "line 3: seriesuid is empty"),
        (f"{CLEAN}a,1,2,3,-1", "line 3: a nodule cannot measure -1"),
        (f'{HEADER}a,1,2,3,4,"big\nb,1,2,3,4', "line 2: .* quotes"),
        (f"{CLEAN}007,-1.5,2,3,4.25", "on two rows"),
        (CLEAN.replace("coordZ", "z"), "no header line"),
        (CLEAN.replace("coordZ", "coordZ,coordZ"), "two columns"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_line(content, message):
    with pytest.raises(RefusalError, match=message):
        read_nodules("t.csv", content if isinstance(content, bytes) else content.encode())


def test_a_scan_list_may_be_bare_or_name_patients():
    assert read_scan_list("s", b"a\r\nb\r\n\r\n") == {"a": "", "b": ""}
    assert read_scan_list("s", b"PatientID,seriesuid\np,a\n") == {"a": "p"}


@pytest.mark.parametrize("text", ["series_id\n1.2\n1.3", "Scans of 2024\n1.2", "1.2\nTotal", ""])
def test_a_line_that_is_no_id_is_not_counted_as_a_scan(text):
    with pytest.raises(RefusalError):
        read_scan_list("s", text.encode())


def test_marks_come_back_whole_and_no_id_is_written_as_a_formula():
    rows = [[-1.5, 2, 3, 6, 0.123456789012]]
    text = write_marks({"=1+1": marks(*rows)})
    assert text.splitlines()[1].startswith("'=1+1,-1.5,")
    assert read_marks("m", text.encode(), with_sizes=True)["=1+1"].rows().tolist() == rows

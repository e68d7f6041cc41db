import json

import pytest

from tests.support.commands import hilum_json, refusal

MARKS_HEADER = "seriesuid,coordX,coordY,coordZ,probability\n"


@pytest.mark.parametrize("detector", ["deeplung", "xairc"])
def test_the_official_scripts_figures_are_reproduced(real_data, detector):
    luna = real_data / "luna16"
    scans = luna / ("seriesuids.csv" if detector == "deeplung" else "marks/xairc.seriesuids.csv")
    result = hilum_json(
        *("froc", luna / f"marks/{detector}.csv", "--scans", scans),
        *("--annotations", luna / "annotations.csv"),
        *("--excluded", luna / "annotations_excluded.csv"),
    )
    for name, value in json.loads((luna / "marks/expected.json").read_text())[detector].items():
        assert result[name] == pytest.approx(value, abs=1e-6), name
    assert result["cpm_ci"][0] < result["cpm"] < result["cpm_ci"][1]


@pytest.fixture
def scoring(tmp_path):
    """The arguments that score some marks on scans a, b and c."""
    (tmp_path / "nodules").write_text("seriesuid,coordX,coordY,coordZ,diameter_mm\na,0,0,0,8\n")
    (tmp_path / "scans").write_text("a\nb\nc\n")

    def arguments(marks):
        (tmp_path / "marks").write_text(marks)
        tables = ["--annotations", tmp_path / "nodules", "--scans", tmp_path / "scans"]
        return ["froc", tmp_path / "marks", *tables, "--excluded", "/dev/null"]

    return arguments


@pytest.mark.parametrize(
    ("marks", "cpm"), [(f"{MARKS_HEADER}a,0,0,0,1", 1), (MARKS_HEADER, 0), ("", 0)]
)
def test_mostly_empty_scans_are_scored_only_when_meant(scoring, marks, cpm):
    assert "of the 3 scans" in refusal(*scoring(marks))
    assert hilum_json(*scoring(marks), "--allow-empty-scans")["cpm"] == cpm


def test_marks_on_unknown_scans_are_never_dropped_in_silence(scoring):
    marks = f"{MARKS_HEADER}a,0,0,0,1\nb,0,0,0,0.5\nd,0,0,0,1\n"
    assert "does not list: d" in refusal(*scoring(marks))
    assert hilum_json(*scoring(marks), "--ignore-unlisted")["marks_on_unlisted_scans"] == 1


def test_nodules_whose_id_is_misspelt_are_not_left_out(scoring, tmp_path):
    with (tmp_path / "nodules").open("a") as table:
        table.write("B,0,0,0,8\n")
    assert "line 3: no scan has the id B, but one has b" in refusal(*scoring(MARKS_HEADER))


def test_marks_in_ras_are_refused(scoring, tmp_path):
    with (tmp_path / "nodules").open("a") as table:
        table.writelines(f"{scan},50,20,7,8\n" for scan in "abc")
    marks = MARKS_HEADER + "".join(f"{scan},-50,-20,7,1\n" for scan in "abc")
    assert "one of them is in RAS" in refusal(*scoring(marks))

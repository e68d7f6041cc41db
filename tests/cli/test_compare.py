import json

import pytest

from tests.support.commands import hilum, hilum_json, refusal

HEADER = "seriesuid,coordX,coordY,coordZ"
SCANS = [f"s{number}" for number in range(12)]


@pytest.fixture
def files(tmp_path):
    """A finds a nodule in four of twelve scans, and B in all."""
    tables = {
        "nodules.csv": [f"{HEADER},diameter_mm", *(f"{scan},0,0,0,8" for scan in SCANS)],
        "a.csv": [
            f"{HEADER},probability",
            *(f"{s},{n // 4 * 50},0,0,1" for n, s in enumerate(SCANS)),
        ],
        "b.csv": [f"{HEADER},probability", *(f"{scan},0,0,0,1" for scan in SCANS)],
        "scans.csv": SCANS,
        "patients.csv": ["seriesuid,patient", *(f"{s},p{n % 2}" for n, s in enumerate(SCANS))],
    }
    for name, lines in tables.items():
        (tmp_path / name).write_text("\n".join(lines))
    labels = ["--annotations", tmp_path / "nodules.csv", "--excluded", "/dev/null"]
    return ["compare", tmp_path / "a.csv", tmp_path / "b.csv", *labels]


def test_a_gain_is_called_one_only_if_there_are_patients_enough(files, tmp_path):
    printed = hilum(*files, "--scans", tmp_path / "scans.csv").stdout
    assert "B is better than A, by more than noise" in printed
    assert "No patient ids are known" in printed
    result = hilum_json(*files, "--scans", tmp_path / "patients.csv")
    assert (result["verdict"], result["interval"], result["groups"]) == ("too_few", None, 2)
    assert result["sensitivity"]["8"]["difference"] == pytest.approx(8 / 12)


def test_mark_files_need_their_tables(files):
    assert "Give --annotations, --excluded and --scans" in refusal(*files)


def test_a_published_detector_keeps_its_official_score(real_data):
    luna = real_data / "luna16"
    result = hilum_json(
        *("compare", luna / "marks/deeplung.csv", luna / "marks/xairc.csv", "--ignore-unlisted"),
        *("--scans", luna / "marks/xairc.seriesuids.csv"),
        *("--annotations", luna / "annotations.csv"),
        *("--excluded", luna / "annotations_excluded.csv"),
    )
    official = json.loads((luna / "marks/expected.json").read_text())["xairc"]
    assert result["b"] == pytest.approx(official["cpm"], abs=1e-6)
    assert result["interval"][0] < result["difference"] < result["interval"][1]
    assert any("Left out: the marks of" in caveat for caveat in result["caveats"])

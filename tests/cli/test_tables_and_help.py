import re

import pytest
import typer
from typer.testing import CliRunner

from hilum.cli import app
from hilum.cli.tables import format_table
from hilum.errors import pluralise

UID = "1.3.6.1.4.1.14519.5.2.1.6279.6001.100225287222365663678666836860"
SENTENCE = "its slices are 2.5 to 7.5 mm apart; export the whole series again, with no gap " * 2


def test_a_table_that_fits_has_one_line_for_each_row():
    assert list(format_table(["A", "B", "C"], [["one", 2, ""], ["", "", "x  y"]], 100)) == [
        "A    B  C",
        "one  2",
        "        x  y",
    ]


@pytest.mark.parametrize("width", [80, 100, 140, 400])
def test_a_table_of_real_ids_fits_and_loses_nothing(width):
    path = f"{UID}/{UID}/{UID}.dcm"
    header = ["SCAN", "VERDICT", "VOXELS", "FIRST FILE", "REMARKS"]
    lines = list(format_table(header, [[UID, "refused", "512 × 512 × 321", path, SENTENCE]], width))
    assert max(map(len, lines)) <= width
    assert lines[1].split()[:2] == [UID, "refused"]  # so that grep finds the one by the other
    assert path in "".join(line.strip() for line in lines)
    assert SENTENCE.strip() in " ".join(" ".join(lines).split())


def test_sentences_wrap_within_their_column_and_never_inside_a_runs_id():
    lines = list(format_table(["STEP", "WHY"], [["train", "like a-run/20270102-0900-ab " * 9]], 50))
    assert all(line.startswith(" " * 7) and len(line) <= 50 for line in lines[2:])
    assert "\n".join(lines).count("a-run/20270102-0900-ab") == 9


def test_a_cell_cannot_command_the_terminal():
    assert list(format_table(["FILE"], [["a\n\x1b[2Jé"]], 100)) == ["FILE", r"a\n\x1b[2Jé"]


def list_commands(command, words=()):
    yield words
    for name, below in getattr(command, "commands", {}).items():
        yield from list_commands(below, (*words, name))


def test_no_help_page_shows_python_types():
    pages = {
        words: CliRunner().invoke(app, [*words, "--help"], prog_name="hilum").output
        for words in list_commands(typer.main.get_command(app))
    }
    assert "hilum predict [OPTIONS] MODEL INPUT... " in pages["predict",]
    assert "hilum gc [OPTIONS] [RUN]... " in pages["gc",]
    assert [words for words, page in pages.items() if re.search(r"<[a-z]|\{\w", page)] == []


def test_words_agree_with_their_count():
    assert [pluralise(n, "nodule") for n in range(3)] == ["0 nodules", "1 nodule", "2 nodules"]
    assert pluralise(2, "scan is", "scans are") == "2 scans are"

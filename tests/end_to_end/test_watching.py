"""Watching real runs: in a terminal, through the store and in TensorBoard."""

import json
import re
import subprocess
from datetime import datetime
from types import SimpleNamespace

import pytest

from hilum.runs.folder import RunFolder
from hilum.runs.following import LogReader
from hilum.store import open_store
from hilum.training.history import History
from tests.support import tensorboard
from tests.support.commands import command_line, hilum, hilum_json, tiny_run
from tests.support.terminal import Terminal
from tests.support.watched_run import Running, until

ENDLESS = ["training.epochs=1000", "training.stepsPerEpoch=60"]
TRAINING = "train-rfcn-holdout-0.01"
FIGURES = r"step (\d+)/60000, epoch \d+/1000, loss [\d.]+, {}[\d.]+ samples/s, \d+[smhd]\w* left"
ANY, VALIDATED = FIGURES.format("(?:validation .*, )?"), FIGURES.format(r"validation [\d.]+, ")


def events_of(folder):
    return [line.event for line in LogReader(folder, TRAINING).read_new_lines() if line.event]


def losses_in(events):
    return [(e["done"], pytest.approx(e["loss"])) for e in events if "parts" in e]


@pytest.fixture(scope="module")
def stopped(phantoms, tmp_path_factory):
    """What three commands showed of a run, which was stopped some time after a validation."""
    store = tmp_path_factory.mktemp("watched")
    following = command_line("logs", "tiny", "--follow", "--store", store)
    with Terminal("run", *tiny_run(phantoms, store, *ENDLESS)) as runner:
        runner.wait_for(r"\[2/6\] preprocess")
        with (
            Terminal("status", "tiny", "--watch", "--store", store) as watcher,
            subprocess.Popen(following, stdout=subprocess.PIPE, text=True) as follower,
        ):
            try:
                seen = SimpleNamespace(store=store, first=runner.wait_for(ANY))
                seen.screens = [one.wait_for(VALIDATED).string for one in (runner, watcher)]
                seen.followed = ""
                for line in follower.stdout:
                    seen.followed += line
                    if re.search(VALIDATED, line):
                        break
                seen.status = hilum_json("status", "tiny", "--store", store)
            finally:
                runner.process.terminate()
            seen.followed += follower.stdout.read()
            seen.exits = [runner.wait_for_exit(), watcher.wait_for_exit(), follower.wait()]
            seen.last_screens = [runner.text, watcher.text]
    seen.folder = RunFolder.find(open_store(str(store)), "tiny")
    return seen


def test_a_terminal_shows_loss_and_time_left_within_ten_seconds_of_training_starting(stopped):
    """By the training's own clock: the step that the screen showed first was that early."""
    events = events_of(stopped.folder)
    (begun,) = (event for event in events if event["event"] == "training begins")
    reports = [event for event in events if "seconds_left" in event]
    shown = next(event for event in reports if event["done"] == int(stopped.first[1]))
    began, reported = (datetime.fromisoformat(e["timestamp"]) for e in (begun, shown))
    assert (reported - began).total_seconds() < 10
    assert reports[0]["done"] == 1  # and so for a slow training too
    assert f"loss {shown['loss']:#.4g}" in stopped.first[0]


def test_each_view_shows_the_place_in_the_plan_and_ends_with_the_run(stopped):
    assert all(re.search(rf"\[3/6\] {TRAINING} .* \d+% after", text) for text in stopped.screens)
    assert stopped.exits == [1, 1, 1]
    for text in stopped.last_screens:
        assert "Stopped during train" in text
        assert "% after" not in text
    (training,) = (step for step in stopped.status["steps"] if step["state"] == "Running")
    assert re.match(VALIDATED, training["progress"])
    assert training["training"]["seconds_left"] > 0


def test_a_followed_log_has_each_line_once_and_in_words(stopped):
    logged = [event["done"] for event in events_of(stopped.folder) if "seconds_left" in event]
    assert [int(step) for step in re.findall(ANY, stopped.followed)] == logged
    assert f"{TRAINING}: epoch 1 has the validation score" in stopped.followed
    assert "{" not in stopped.followed


def test_tensorboard_follows_a_resumed_training_from_its_first_step(stopped, phantoms, tmp_path):
    earlier = losses_in(events_of(stopped.folder))
    run = Running(*tiny_run(phantoms, stopped.store, *ENDLESS))
    try:
        run.wait_for("step begins", step=TRAINING)
        folder = RunFolder.find(stopped.folder.store, "tiny")
        command = ["tensorboard", "tiny", "--follow", "--out", tmp_path, "--store", stopped.store]
        with Terminal(*command) as exporter, tensorboard.serve(tmp_path) as board:
            name = f"{folder.title}/{TRAINING}"
            so_far = max(len(board.curve(name, "loss/total")), len(earlier))
            until(lambda: len(board.curve(name, "loss/total")) > so_far, timeout_s=120)
            run.runner.terminate()
            assert exporter.wait_for_exit() == 0
            whole = earlier + losses_in(events_of(folder))
            until(lambda: board.curve(name, "loss/total")[-1][0] == whole[-1][0], timeout_s=120)
            assert board.curve(name, "loss/total") == whole
            assert board.curve(name, "validation/score")[0][0] == 60
            assert board.curve(name, "training/learning_rate")[0][0] > earlier[-1][0]
    finally:
        run.kill_all()


def test_tensorboard_has_the_curves_and_settings_of_finished_and_cached_trainings(
    run, arguments, store, tmp_path
):
    cached = hilum_json("run", *arguments)
    titles = [f"tiny/{one['id']}" for one in (run, cached)]
    command = ["tensorboard", *titles, "--out", tmp_path, "--store", store]
    assert [row["trainings"] for row in hilum_json(*command)["runs"]] == [4, 4]
    files = {path: path.stat().st_size for path in tmp_path.rglob("events.*")}
    hilum(*command)
    assert {path: path.stat().st_size for path in tmp_path.rglob("events.*")} == files

    step = next(step for step in run["steps"] if step["name"] == "train-b-fold1-0.01")
    (file,) = (store / step["key"]).glob("*/history.json")
    history = History.model_validate_json(file.read_bytes())
    losses = [(one.step, pytest.approx(sum(one.parts.values()))) for one in history.losses]
    with tensorboard.serve(tmp_path) as board:
        for title in titles:
            name = f"{title}/{step['name']}"
            assert board.curve(name, "loss/total") == losses
            assert board.curve(name, "validation/score") == [
                (300, pytest.approx(history.best_score))
            ]
            assert board.curve(title, "test/cpm") == [(0, pytest.approx(run["metrics"]["cpm"]))]
        row = board.settings()[name]
        assert (row["fold"], row["model.seed"], row["training.momentum"]) == ("fold1", 1, 0.9)
        (text,) = board.ask("plugin/text/text", run=name, tag="settings")
        assert "training.stepsPerEpoch: 300" in text["text"]
        assert "&lt;script&gt;" in text["text"]


def test_watching_a_complete_run_ends_at_once_with_its_status(run, store):
    this_run = [f"tiny/{run['id']}", "--store", store]
    assert hilum_json("status", *this_run, "--watch") == run
    assert "evaluate" in hilum("status", *this_run, "--watch").stdout
    stored = hilum("logs", *this_run, "--step=train-a-fold0").stdout.splitlines()[1:]
    assert json.loads(stored[0])["level"] == "info"
    with Terminal("logs", *this_run, "--step=train-a-fold0") as terminal:
        assert terminal.wait_for_exit() == 0
        assert "train-a-fold0-0.01: step 300/300, epoch 1/1, loss" in terminal.text

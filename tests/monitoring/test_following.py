"""Following runs through a store, in which the test plays the controller and the pods."""

import io
import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest
from typer.testing import CliRunner

from hilum.cli import app, main
from hilum.cli.screen import EventView, Screen
from hilum.cli.tensorboard import tensorboard
from hilum.errors import HilumError, RefusalError
from hilum.monitoring.progress import Progress, describe_event, format_duration
from hilum.runs import following
from hilum.runs.catalogue import list_runs
from hilum.runs.folder import RunFolder
from hilum.store import open_store
from hilum.training import pace
from hilum.worker import supervisor
from tests.support.stores import lay_run
from tests.support.watched_run import until

seconds = count()


def line(event, **fields):
    minute, second = divmod(next(seconds), 60)
    stamp = {"level": "info", "timestamp": f"2030-01-01T00:{minute:02}:{second:02}.000001Z"}
    return json.dumps({"event": event, **stamp, **fields}) + "\n"


def report(done):
    figures = {"epoch": 1, "epochs": 2, "loss": 0.25, "samples_per_s": 8.5, "seconds_left": 4000}
    return {"event": "still training", "done": done, "total": 200, **figures}


@pytest.fixture
def store(tmp_path):
    return open_store(str(tmp_path))


@pytest.fixture
def folder(store):
    return lay_run(store, "night", "ab", until="train", on_cluster=True)


def change(folder, phase="Running", reason=None, message=None, **steps):
    status = folder.status()
    status.phase, status.reason, status.message = phase, reason, message
    for step in status.steps:
        for name, value in steps.get(step.name, {}).items():
            setattr(step, name, value)
    folder.save_status(status)


@pytest.fixture
def play(store, monkeypatch):
    """Runs a command, and one part of the script in each of its pauses."""

    def play(script, *words):
        monkeypatch.setattr(following.time, "sleep", lambda _: next(script, None))
        return CliRunner().invoke(app, [*words, "--store", store.uri])

    return play


def retry_beside_another_step(folder):
    change(folder, train={"state": "Running"}, ensemble={"state": "Running"})
    folder.save_log("train", "pod-a", first := line(**report(1)))
    folder.save_log("ensemble", "pod-b", line("progress", activity="fitting", done=1, total=2))
    folder.save_progress("train", Progress().after(report(1)))
    folder.save_progress("ensemble", Progress(activities={"fitting": (1, 2)}))
    yield
    folder.save_log("train", "pod-a", first := first + line(**report(2)))
    yield
    folder.extend_log("train", "pod-a", first + "Traceback \x1b[2J\n")
    trouble = {"reason": "Error", "message": "It broke."}
    change(folder, train={"state": "Pending", "failures": 1, **trouble}, **trouble)
    yield
    change(folder, "Suspended")
    yield
    change(folder, train={"state": "Running", "reason": None, "message": None})
    folder.save_log("train", "pod-0", line("resumed", at_step=2) + line(**report(3)))
    yield
    change(folder, "Complete", train={"state": "Done"}, ensemble={"state": "Done"})
    yield
    folder.save_log("evaluate", "pod-c", line("late"))


def test_logs_are_followed_across_parallel_steps_and_retries_until_the_run_ends(folder, play):
    result = play(retry_beside_another_step(folder), "logs", "night", "--follow")
    assert result.exit_code == 0
    figures = "epoch 1/2, loss 0.2500, 8.50 samples/s, 1h06m left"
    assert [text[9:] for text in result.stdout.splitlines()] == [
        "index: a line",
        f"{folder.title}: Running",
        f"train: step 1/200, {figures}",
        "ensemble: fitting 1/2",
        "[3/5] train: running",
        "[4/5] ensemble: running",
        f"train: step 2/200, {figures}",
        r"train: Traceback \x1b[2J",
        "[3/5] train: pending: Error: It broke.",
        f"{folder.title}: Suspended",
        "train: resumed (at step: 2)",
        f"train: step 3/200, {figures}",
        "[3/5] train: running again (restart 1)",
        f"{folder.title}: Running",
        "[3/5] train: done in 0s",
        "[4/5] ensemble: done in 0s",
        f"{folder.title}: Complete",
        "evaluate: late",
    ]


def test_a_program_can_follow_one_steps_log_as_json_lines(folder, play, monkeypatch):
    monkeypatch.setenv("HILUM_LOG_FORMAT", "json")
    printed = play(retry_beside_another_step(folder), "logs", "night", "-f", "--step=tr").stdout
    events = [json.loads(text) for text in printed.splitlines()]
    assert [event.get("done") for event in events] == [1, 2, None, None, 3]
    assert {event["step"] for event in events} == {"train"}
    assert isinstance(play(iter(()), "logs", "night", "-f", "--step=x").exception, RefusalError)


def test_a_watched_status_shows_parallel_steps_in_lines_where_there_is_no_terminal(folder, play):
    result = play(retry_beside_another_step(folder), "status", "night", "--watch")
    assert result.exit_code == 0
    assert result.stdout.count("[3/5] train: step 1/200, epoch 1/2, loss 0.2500") == 1
    assert result.stdout.count("[4/5] ensemble: fitting 1/2") == 1
    assert result.stdout.endswith(f"{folder.title}: Complete\n")


@pytest.mark.parametrize("command", [["status", "--watch"], ["logs", "--follow"]])
@pytest.mark.parametrize(
    ("phase", "reason", "status"),
    [("Failed", "Refused", 2), ("Failed", "Stalled", 1), ("Stopped", "Deleted", 1)],
)
def test_following_a_run_that_does_not_complete_fails(folder, play, command, phase, reason, status):
    error = play((change(folder, phase, reason, "Why.") for _ in "1"), *command, "night").exception
    assert isinstance(error, HilumError)
    assert (error.exit_status, f"({reason}): Why." in str(error)) == (status, True)


def test_a_run_that_has_not_reached_the_store_yet_is_waited_for(store, play):
    script = (lay_run(store, "late", "a", phase="AwaitingReview") for _ in "1")
    result = play(script, "status", "late", "--watch", "--json")
    assert (result.exit_code, json.loads(result.stdout)["phase"]) == (0, "AwaitingReview")
    assert "It has: late" in str(play(iter(()), "logs", "lat", "--follow").exception)


def test_a_log_in_parts_is_read_whole_and_a_killed_pods_copy_adds_only_its_end(folder, store):
    lines = [line("a"), "same\n", line("b"), "same\n", "same\n", line("c")]
    folder.save_log("train", "pod", "".join(lines[:2]))
    folder.save_log("train", "pod", "".join(lines[2:4]), part=1)
    for _ in range(2):
        folder.extend_log("train", "pod", "".join(lines[1:]))  # its node has dropped the start
        assert folder.log("train") == "".join(lines)
    folder.save_progress("train", Progress())
    (record,) = list_runs(store)  # which tells gc what is the run's
    assert len(record.files) == len([*store.entries("runs")])


@pytest.mark.slow
def test_a_supervisor_saves_only_the_end_of_a_long_log_again(folder, store, monkeypatch):
    monkeypatch.setattr(supervisor, "SAVE_LOG_EVERY_S", 0.01)
    monkeypatch.setattr(supervisor, "LOG_PART_BYTES", 1000)
    monkeypatch.setattr(supervisor.signal, "signal", lambda *_: None)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["cat"], **pipes) as work, ThreadPoolExecutor(1) as pool:
        ended = pool.submit(supervisor._Watchdog(work, folder, "train").wait_for_exit, 60)
        lines = [line(**report(done)) for done in range(1, 21)]
        try:
            for text in lines:
                print(text, end="", file=work.stdin, flush=True)
                until(lambda text=text: folder.log("train").endswith(text), timeout_s=60)
        finally:
            work.stdin.close()
        assert ended.result() is None
    assert folder.log("train") == "".join(lines)
    assert max(entry.size_bytes for entry in store.entries(folder.key("logs"))) < 1300
    assert folder.progress("train").training.done == 20


def test_the_last_lines_are_saved_if_the_work_ends_during_a_slow_save(folder, monkeypatch):
    save_log, lines = RunFolder.save_log, [line("first"), line("last")]

    def save_slowly(*arguments):
        if not work.stdin.closed:
            work.stdin.write(lines[1])
            work.stdin.close()
            until(lambda: not any("(_listen)" in one.name for one in threading.enumerate()))
        save_log(*arguments)

    monkeypatch.setattr(RunFolder, "save_log", save_slowly)
    monkeypatch.setattr(supervisor, "SAVE_LOG_EVERY_S", 0.01)
    monkeypatch.setattr(supervisor.signal, "signal", lambda *_: None)
    with subprocess.Popen(
        ["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as work:
        print(lines[0], end="", file=work.stdin, flush=True)
        assert supervisor._Watchdog(work, folder, "train").wait_for_exit(60) is None
    assert folder.log("train") == "".join(lines)


def test_what_every_process_of_a_training_logs_is_shown_once():
    view = EventView(Screen(stream := io.StringIO()))
    for _ in range(4):
        view("info", {"event": "resumed", "step": "train", "at_step": 50})
    assert stream.getvalue() == "train: resumed (at step: 50)\n"


def test_a_failures_message_cannot_command_the_terminal(folder, store, monkeypatch, capsys):
    change(folder, "Failed", "Refused", "a\x1b[2J.dcm is damaged.\nExport it again.")
    monkeypatch.setattr("sys.argv", ["hilum", "status", "night", "-w", "--store", store.uri])
    monkeypatch.setattr("hilum.cli.enable_huge_pages", lambda: None)
    with pytest.raises(SystemExit):
        main()
    for text in capsys.readouterr():
        assert "a\\x1b[2J.dcm is damaged.\nExport it again." in text
        assert "\x1b" not in text


def test_exporting_curves_in_the_background_leaves_the_prompt_alone(store, tmp_path, monkeypatch):
    lay_run(store, "done", "a")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr", terminal := io.StringIO())
    terminal.isatty = lambda: True
    tensorboard(["done"], tmp_path / "curves", follow=True, store=store.uri)
    assert any((tmp_path / "curves").rglob("events.*"))
    assert terminal.getvalue() == ""  # bars would hide the cursor, and keep erasing its line


def test_progress_keeps_the_trainings_figures_while_it_validates():
    progress = Progress().after(report(100))
    progress = progress.after(
        {"event": "progress", "activity": "validating", "done": 1, "total": 9}
    )
    assert progress.describe().endswith("1h06m left, validating 1/9")
    progress = progress.after({"event": "validated", "epoch": 1, "score": 0.5})
    assert progress.describe().endswith("validation 0.500, 8.50 samples/s, 1h06m left")
    assert progress.after({"event": "progress", "activity": "odd", "done": "x"}) == progress


def test_the_events_of_release_one_are_put_into_words():
    event = {"event": "progress", "activity": "training", "done": 25, "total": 50, "loss": 1.0}
    assert describe_event(event) == Progress().after(event).describe() == "training 25/50"


def test_durations_have_their_two_largest_units():
    durations = [format_duration(s) for s in (-1, 59.4, 59.6, 3599, 3660, 200_000)]
    assert durations == ["0s", "59s", "1m00s", "59m59s", "1h01m", "2d07h"]


def test_without_a_terminal_a_run_prints_a_few_lines_of_words():
    view = EventView(Screen(stream := io.StringIO()))
    view("info", {"event": "step begins", "step": "train", "number": 3, "steps": 6})
    for done in range(1, 200):
        view("info", report(done) | {"step": "train"})
    view("warning", {"event": "checkpoint not saved", "step": "train", "cause": "[red]full"})
    view("info", {"event": "step done", "step": "train", "seconds": 75})
    assert stream.getvalue().splitlines() == [
        "[3/6] train: step 1/200, epoch 1/2, loss 0.2500, 8.50 samples/s, 1h06m left",
        "[3/6] train: warning: checkpoint not saved (cause: [red]full)",
        "[3/6] train: done in 1m15s",
    ]


def test_the_time_left_forgets_the_warm_up_counts_validations_and_follows_the_pace(monkeypatch):
    now, step = [0.0], count(501)
    monkeypatch.setattr(pace.time, "monotonic", lambda: now[0])
    forecast = pace.Forecast(at_step=500)

    def train(steps, step_s):
        laps = 0
        for _ in range(steps):
            now[0] += step_s
            done = next(step)
            if forecast.is_due:
                forecast.lap(done)
                laps += 1
        return laps

    assert train(1, 30) == train(1, 0.25) == 1
    assert train(80, 0.25) == 10
    assert forecast.estimate_seconds(1000, 2) == pytest.approx(250)
    now[0] += 60
    forecast.end_validation()
    assert forecast.estimate_seconds(1000, 2) == pytest.approx(370)
    train(600, 1)  # someone else has begun to use the GPU
    assert forecast.step_s == pytest.approx(1, rel=0.05)

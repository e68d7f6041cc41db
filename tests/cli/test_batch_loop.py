"""The loop and the folder of `hilum predict`, with a task that copies numbers from text files."""

import gc
import multiprocessing
import os
import resource
import signal
import threading
import time
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import SimpleITK as sitk
import torch

from hilum.cli.predict import _stop_on_sigterm
from hilum.datasets.manifest import Case
from hilum.errors import DiskFullError, RefusalError
from hilum.formats.result_table import ResultTable, format_csv_line
from hilum.formats.writers import OutputCase
from hilum.inference import read_ahead
from hilum.inference.batch import run_batch
from hilum.inference.output_folder import OutputFolder
from hilum.store import open_store
from hilum.store.user_files import JOURNAL_FILE
from tests.support.in_process import files_in

WHOLE_TABLE = "id,value\na,1.0\nb,2.0\nc,3.0\n"


@dataclass
class Copying:
    """Both the model and its writer."""

    model: str = "one"
    during: dict = field(default_factory=dict)  # what happens while a value is predicted
    reading: dict = field(default_factory=dict)  # and while it is read
    open: list = field(default_factory=list)
    file_bytes: int = 10
    predicted: list = field(default_factory=list)
    outputs = SimpleNamespace(ACTIVITY="copying", NO_DETAILS={})
    options, overview, needs_explanation, threshold = (), (), False, None
    table = ResultTable("table.csv", "id,value\n", text_columns=1)

    @property
    def digest(self):
        return self.model

    @contextmanager
    def open_case(self, listed):
        value = float(listed.source.read(listed.id))
        self.open.append(value)
        try:
            self.reading.get(value, lambda: None)()
            yield listed, value
        finally:
            self.open.remove(value)

    def predict_case(self, listed, value, explain, threshold):
        self.during.get(value, lambda: None)()
        self.predicted.append(value)
        return SimpleNamespace(notes=["A note."], summary=str(value), details=dict)

    def files(self, case):
        return {"file": f"{case.name}.out"}

    def write(self, folder, case, prediction):
        text = f"{self.model} {prediction.summary}".ljust(self.file_bytes)
        (folder / self.files(case)["file"]).write_text(text)
        return format_csv_line([case.id, float(prediction.summary)])

    def locate(self, out):
        return {"table": out / self.table.name}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def run(tmp_path, out, monkeypatch):
    monkeypatch.setattr(read_ahead, "has_memory_to_spare", lambda: True)
    for value, name in enumerate("abc", 1):
        (tmp_path / name).write_text(str(value))

    def run(names="abc", task=None, overwrite=False):
        task, source, cases = task or Copying(), open_store(str(tmp_path)), []
        for name in names:
            case = Case(id=name, patient=name, files=[name], stamps=[source.entry(name).stamp])
            cases.append(OutputCase(name, name, name, source, case))
        return run_batch(task, task, cases, out, overwrite=overwrite)

    return run


def table_in(out):
    return (out / "table.csv").read_text()


def started(work):
    process = multiprocessing.get_context("fork").Process(target=work)
    process.start()
    return process


def exit_status(work):
    (process := started(work)).join()
    return process.exitcode


def sending(number):
    """A function that sends the signal, once any scan that is read ahead is ready."""

    def send():
        for pool in [one for one in gc.get_objects() if type(one) is read_ahead.ReadAhead]:
            wait(pool._early.values())
        os.kill(os.getpid(), number)

    return send


def test_batches_add_up_and_a_repeat_does_and_changes_nothing(run, out):
    first = run("ab")
    run("c")
    assert table_in(out) == WHOLE_TABLE
    before = {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in out.iterdir()}
    task = Copying()
    assert run("ab", task) == first
    assert not task.predicted
    assert {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in out.iterdir()} == before


@pytest.mark.parametrize(
    "text", ["my,own\n1,2\n", "id,value\r\na,1.0\r\n", "id,value\na,yes\n", ""]
)
def test_a_users_table_is_refused_before_any_work(run, out, text):
    out.mkdir()
    (out / "table.csv").write_bytes(text.encode())
    with pytest.raises(RefusalError, match=r"table\.csv is not a result.*--overwrite"):
        run(task=(task := Copying()))
    assert (task.predicted, files_in(out)) == ([], {"table.csv": text.encode()})
    run(overwrite=True)
    assert table_in(out) == WHOLE_TABLE


def test_an_edited_table_is_kept_and_can_be_made_again(run, out):
    run("ab")
    (out / "table.csv").write_text(edited := "id,value\na,1.0\n")
    with pytest.raises(RefusalError, match="has changed"):
        run("c")
    assert table_in(out) == edited
    (out / "table.csv").unlink()
    run("c")
    assert table_in(out) == WHOLE_TABLE


def test_a_table_that_is_edited_during_the_batch_is_kept(run, out):
    with pytest.raises(RefusalError, match="has changed"):
        run(task=Copying(during={2: lambda: (out / "table.csv").write_text("mine")}))
    assert table_in(out) == "mine"


def test_an_edited_file_is_refused_before_work_and_the_others_go_on(run, out):
    run("a")
    (out / "a.out").write_text("mine")
    scans = run(task=(task := Copying())).scans
    assert "a.out has changed" in scans[0].reason
    assert task.predicted == [2, 3]
    assert ((out / "a.out").read_text(), table_in(out)) == ("mine", WHOLE_TABLE)
    run(task=(task := Copying()), overwrite=True)
    assert (task.predicted, (out / "a.out").read_text().strip()) == ([1], "one 1.0")


def test_another_models_results_are_neither_replaced_nor_joined(run, out):
    run("ab")
    before = files_in(out)
    task = Copying("two")
    assert "another model" in run("a", task).scans[0].reason
    with pytest.raises(RefusalError, match="another model"):
        run("c", task)
    assert (task.predicted, files_in(out)) == ([], before)
    with pytest.raises(RefusalError, match="for 1 scan not given"):
        run("ac", task, overwrite=True)
    run("abc", task, overwrite=True)
    assert ((out / "a.out").read_text().strip(), table_in(out)) == ("two 1.0", WHOLE_TABLE)


def test_a_scan_that_the_new_model_refuses_keeps_no_row_of_the_old_one(run, out):
    def refuse():
        raise RefusalError("it has 3 channels")

    run("ab")
    run("ab", Copying("two", during={1: refuse}), overwrite=True)
    assert table_in(out) == "id,value\nb,2.0\n"
    run("c", Copying("two"))
    run("abc", overwrite=True)
    assert table_in(out) == WHOLE_TABLE


def test_an_emptied_folder_serves_another_model(run, out):
    run("ab")
    for path in out.glob("[!.]*"):
        path.unlink()
    run("c", Copying("two"))
    run("c", Copying("two"))
    assert table_in(out) == "id,value\nc,3.0\n"


def test_a_changed_input_is_not_taken_as_done(run, out, tmp_path):
    run()
    (tmp_path / "a").write_text("1.00")
    (tmp_path / "b").write_text("20")
    assert [scan.accepted for scan in run().scans] == [True, False, True]
    assert table_in(out) == WHOLE_TABLE
    run(overwrite=True)
    assert table_in(out) == WHOLE_TABLE.replace("2.0", "20.0")


def test_a_folder_without_a_journal_keeps_its_rows(run, out, tmp_path):
    (tmp_path / "-d").write_text("4")
    run(["a", "-d"])
    (out / JOURNAL_FILE).unlink()
    assert all(scan.accepted for scan in run(["-d", "c"]).scans)
    assert table_in(out) == "id,value\na,1.0\n'-d,4.0\nc,3.0\n"


def test_a_journal_that_was_cut_short_is_continued(run, out):
    run("ab")
    with (out / JOURNAL_FILE).open("a") as journal:
        journal.write('{"results":{"tab')
    run()
    run(task=(task := Copying()))
    assert (task.predicted, table_in(out)) == ([], WHOLE_TABLE)


@pytest.mark.parametrize(
    ("number", "status", "order"),
    [(signal.SIGINT, 1, [2, 3]), (signal.SIGTERM, 143, [2, 3]), (signal.SIGKILL, -9, [3, 2])],
)
def test_an_interrupted_batch_continues(run, out, number, status, order):
    def interrupted():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with _stop_on_sigterm():
            run(task=Copying(during={2: sending(number)}))

    assert exit_status(interrupted) == status
    assert table_in(out) == "id,value\na,1.0\n"
    task = Copying()
    assert all(scan.accepted for scan in run(task=task).scans)
    assert (task.predicted, table_in(out)) == (order, WHOLE_TABLE)
    assert set(files_in(out)) == {JOURNAL_FILE, "table.csv", "a.out", "b.out", "c.out"}


def test_a_scan_that_gets_the_process_killed_is_named_and_passed(run, out):
    deadly = Copying(during={1: sending(signal.SIGKILL)})
    assert [exit_status(lambda: run(task=deadly)) for _ in range(2)] == [-9, -9]
    assert table_in(out) == "id,value\nb,2.0\nc,3.0\n"
    done = run(task=(task := Copying()))
    assert (done.has_failures, task.predicted) == (True, [])
    assert "killed twice" in done.scans[0].reason
    assert not run().has_failures
    assert table_in(out) == WHOLE_TABLE


def test_the_next_scan_is_read_during_a_prediction_and_no_other(run, out):
    is_read, held = threading.Event(), []
    task = Copying(reading={2: is_read.set})
    task.during = {1: lambda: held.extend([is_read.wait(30), *task.open])}
    run(task=task)
    assert (held, task.open, table_in(out)) == ([True, 1, 2], [], WHOLE_TABLE)


def test_nothing_is_read_ahead_without_memory_to_spare(run, monkeypatch):
    monkeypatch.undo()
    monkeypatch.setattr(read_ahead, "read_memory_limit_bytes", lambda: 10**8)
    threads = []
    run(
        task=Copying(
            reading=dict.fromkeys([1, 2, 3], lambda: threads.append(threading.get_ident()))
        )
    )
    assert threads == [threading.get_ident()] * 3


def test_a_scan_that_is_refused_while_read_ahead_holds_up_no_other(run, out):
    scans = run(task=Copying(reading={2: Mock(side_effect=RefusalError("it is cut"))})).scans
    assert [scan.reason for scan in scans] == [None, "it is cut", None]
    assert table_in(out) == "id,value\na,1.0\nc,3.0\n"


def test_a_scan_whose_reading_kills_is_named_and_not_the_one_before_it(run, out):
    def kill():
        os.kill(os.getpid(), signal.SIGKILL)

    first = Copying(reading={2: kill}, during={1: lambda: time.sleep(30)})
    for task in (first, Copying(reading={2: kill})):
        assert exit_status(lambda task=task: run(task=task)) == -9
    assert ["killed twice" in (scan.reason or "") for scan in run().scans] == [False, True, False]
    assert table_in(out) == "id,value\na,1.0\nc,3.0\n"


def test_scans_that_fit_only_one_at_a_time_all_get_a_result(run, out):
    is_read, task = threading.Event(), Copying()
    task.reading = {2: is_read.set}
    task.during = {1: lambda: is_read.wait(30) and len(task.open) > 1 and fill_gpu()}
    assert not run(task=task).has_failures
    assert (task.open, table_in(out)) == ([], WHOLE_TABLE)


def test_an_error_leaves_no_scan_open(run):
    with pytest.raises(ZeroDivisionError):
        run(task=(task := Copying(during={1: lambda: 1 / 0})))
    assert task.open == []


def test_a_read_that_outlasts_its_command_writes_to_no_other_file(out, tmp_path):
    with ExitStack() as reading:  # as after a second Ctrl-C
        with OutputFolder.open(out, Mock(table=None, overview=[]), overwrite=False) as folder:
            reading.enter_context(folder.working_on("scan", is_ahead=True))
        with (tmp_path / "notes").open("wb"):  # it takes the lock's descriptor
            reading.close()
    assert (tmp_path / "notes").read_bytes() == b""


def fill_gpu():
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")


def fill_cpp_heap():
    raise RuntimeError("Exception thrown in SimpleITK Resample: std::bad_alloc")


@pytest.mark.parametrize(
    "allocate",
    [
        lambda: bytearray(1 << 60),
        lambda: torch.empty(1 << 58),
        lambda: sitk.Image([1 << 19] * 3, sitk.sitkFloat32),
        fill_gpu,
        fill_cpp_heap,
    ],
)
def test_a_scan_that_exhausts_memory_is_named_and_the_others_go_on(run, out, allocate):
    done = run(task=Copying(during={2: allocate}))
    assert done.has_failures
    assert "not enough memory" in done.scans[1].reason
    assert table_in(out) == "id,value\na,1.0\nc,3.0\n"


@pytest.mark.parametrize("spare_bytes", [-400, 0, 100, 400, 550, 700])
@pytest.mark.parametrize("file_bytes", [10, 5000])
def test_a_full_disk_leaves_only_whole_files(run, out, spare_bytes, file_bytes):
    run("a", task := Copying(file_bytes=file_bytes))
    limit = max(1, (out / JOURNAL_FILE).stat().st_size + spare_bytes)

    def limited():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        try:
            run(task=task)
        except DiskFullError:
            os._exit(28)

    assert exit_status(limited) == 28
    assert {path.stat().st_size for path in out.glob("*.out")} == {file_bytes}
    assert table_in(out) in [WHOLE_TABLE[:end] for end in (15, 21, 27)]
    assert all(scan.accepted for scan in run(task=task).scans)
    assert table_in(out) == WHOLE_TABLE


def test_commands_that_share_a_folder_lose_no_rows(run, out):
    slow = Copying(during=dict.fromkeys([1, 2, 3], lambda: time.sleep(0.1)))
    processes = [started(lambda name=name: run(name, slow)) for name in "abc"]
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0, 0, 0]
    assert sorted(table_in(out).splitlines()) == sorted(WHOLE_TABLE.splitlines())


def test_the_table_is_not_rewritten_for_every_case(run, out, tmp_path, monkeypatch):
    names = [f"case{number}" for number in range(200)]
    for name in names:
        (tmp_path / name).write_text("1")
    writes, join = [], ResultTable.join
    monkeypatch.setattr(ResultTable, "join", lambda *given: writes.append(1) or join(*given))
    run(names)
    assert len(table_in(out).splitlines()) == 201
    assert len(writes) < 50

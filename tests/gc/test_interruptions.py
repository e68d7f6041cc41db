"""gc is killed, runs start while it works, and the disk is full."""

import fcntl
import os
import signal
import string
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from hilum.errors import DiskFullError, HilumError
from hilum.runs import catalogue
from hilum.runs.gc import lock
from hilum.runs.gc.deletion import collect_garbage
from hilum.runs.gc.retention import RetentionPolicy
from hilum.worker.checkpoints import StoredCheckpoints
from tests.support.commands import command_line
from tests.support.stores import assert_whole, attempt, key_of, keys_in, lay_run, make_older

POLICY = RetentionPolicy(["old"], grace=timedelta(0))


class KilledError(Exception):
    pass


def lay_garbage(store, scans="bc"):
    """Returns what must stay."""
    lay_run(store, "kept", "ab")
    needed = keys_in(store)
    lay_run(store, "old", scans, on_cluster=True).note_deletion()
    attempt(store, key_of("train", "ab"), {"model.safetensors": "killed"})
    StoredCheckpoints(store, key_of("train", scans)).save(b"stale")
    return needed


def after_each_deletion(store, monkeypatch, act):
    def discard(*infos):
        for info in reversed(infos):  # a server may take a batch in any order
            type(store).discard(store, info)
            act()

    monkeypatch.setattr(store, "discard", discard)


def test_the_store_is_whole_after_every_deletion(any_store, monkeypatch):
    needed, states = lay_garbage(any_store), [keys_in(any_store)]

    def check():
        assert_whole(any_store)
        states.append(keys_in(any_store))

    after_each_deletion(any_store, monkeypatch, check)
    collect_garbage(any_store, POLICY)
    assert states[-1] == needed
    assert len(states) == len(states[0] - needed) + 1


def test_gc_goes_on_from_wherever_it_was_killed(any_store, monkeypatch):
    def die():
        raise KilledError

    monkeypatch.setattr(catalogue, "LOST_AFTER", timedelta(0))  # the runs here are seconds old
    needed = lay_garbage(any_store)
    after_each_deletion(any_store, monkeypatch, die)
    for _ in keys_in(any_store) - needed:
        with pytest.raises(KilledError):
            collect_garbage(any_store, POLICY)
    assert keys_in(any_store) == needed


def test_a_real_kill_loses_nothing_and_holds_runs_up_only_for_a_while(store):
    needed = lay_garbage(store, scans=string.ascii_letters)
    make_older(store.root, days=1)
    # It logs each deletion, so a small pipe that nobody reads stops it halfway.
    reader, writer = os.pipe()
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
    command = command_line("gc", "old", "--yes", "--store", store.uri)
    with os.fdopen(reader, "rb", 0) as log, subprocess.Popen(command, stderr=writer) as gc:
        os.close(writer)
        assert all(b"removing" in log.readline() for _ in range(20))
        gc.kill()
    assert gc.returncode == -signal.SIGKILL
    assert needed < keys_in(store)
    assert_whole(store)

    kept = catalogue.list_runs(store)[-1]
    with pytest.raises(HilumError, match="is at work"):
        kept.folder.save_run(kept.run, wait=False)
    make_older(store.root, days=1)
    kept.folder.save_run(kept.run, wait=False)
    collect_garbage(store, RetentionPolicy())
    assert keys_in(store) == needed
    assert not list(store.entries("gc"))


def test_a_run_that_starts_meanwhile_waits_and_counts_on_nothing_that_goes(store, monkeypatch):
    monkeypatch.setattr(lock, "POLL_EVERY_S", 0.01)
    lay_garbage(store)
    with ThreadPoolExecutor(1) as pool:
        started = []

        def start_once():
            if not started:
                started.append(pool.submit(lay_run, store, "new", "bc"))
                while not any(store.entries("runs/new")):
                    time.sleep(0.01)
                time.sleep(0.2)
            assert not started[0].done()

        after_each_deletion(store, monkeypatch, start_once)
        collect_garbage(store, POLICY)
    assert store.read(started[0].result().outcome().model) == b"ensemble bc"
    assert_whole(store)


def test_a_run_that_began_just_before_and_has_no_plan_yet_stops_gc(store):
    lay_garbage(store)
    lay_run(store, "new", "bc", until="index")
    before = keys_in(store)
    with pytest.raises(HilumError, match="has not listed its steps yet"):
        collect_garbage(store, POLICY)
    assert keys_in(store) == before
    assert not list(store.entries("gc"))


def test_gc_stops_if_it_was_held_up_for_longer_than_its_lock_lasts(store, monkeypatch):
    lay_garbage(store)
    before, an_hour_on = keys_in(store), time.time() + 3600
    after_each_deletion(
        store, monkeypatch, lambda: monkeypatch.setattr(time, "time", lambda: an_hour_on)
    )
    with pytest.raises(HilumError, match="held up"):
        collect_garbage(store, POLICY)
    assert len(before - keys_in(store)) == 1


def test_gc_frees_a_store_that_has_no_room_for_its_lock(store, monkeypatch):
    needed, write = lay_garbage(store), store.write
    make_older(store.root, days=1)
    before = keys_in(store)

    def write_if_there_is_room(key, data):
        if len(before - keys_in(store)) < 3:
            raise DiskFullError("full")
        write(key, data)

    monkeypatch.setattr(store, "write", write_if_there_is_room)
    assert {info.key for info in collect_garbage(store, POLICY).objects} == before - needed
    assert keys_in(store) == needed


def test_a_lock_stays_fresh_for_as_long_as_it_is_held(store, monkeypatch):
    monkeypatch.setattr(lock, "RENEW_EVERY_S", 0.01)
    with lock.GcLock(store) as info:
        info.take()
        make_older(store.root, days=1)
        for _ in range(1000):
            time.sleep(0.01)
            if next(store.inventory("gc")).written > datetime.now(UTC) - lock.EXPIRES_AFTER:
                break
        with pytest.raises(HilumError, match="is at work"):
            lock.register_after_gc(store, lambda: None, wait=False)
    lock.register_after_gc(store, lambda: None, wait=False)

"""A large load runs in several processes."""

import multiprocessing
import os
import subprocess
import sys
import time

import psutil
import pytest

import misstep
from misstep.loading import grouping, pieces, workers
from misstep.loading.cores import Cores
from misstep.simulation import write_week
from tests.builders import tables

pytestmark = pytest.mark.skipif(Cores().count < 2, reason="needs two cores")


def in_pairs(function):
    """What ``function`` gives here and in another process: the first call holds this one until the second is done."""
    with Cores() as cores:
        cores.start_processes()
        second = []

        def first():
            second.append(cores.submit(function).result(60))
            return function()

        return cores.submit(first).result(60), *second


def test_calls_are_shared_with_another_process_that_is_gone_afterwards():
    ours, theirs = in_pairs(os.getpid)
    assert ours == os.getpid() != theirs
    assert not psutil.pid_exists(theirs)


def test_the_work_of_a_process_that_dies_is_done_again():
    parent = os.getpid()
    assert in_pairs(lambda: "done" if os.getpid() == parent else os._exit(1)) == ("done", "done")


def test_the_tables_equal_those_from_threads(tmp_path, samples, monkeypatch):
    write_week(tmp_path / "week", runs=600)
    on_threads = tables(misstep.load([tmp_path / "week", samples]))
    monkeypatch.setattr(workers, "_LARGE_JOB_BYTES", 0)
    monkeypatch.setattr(pieces, "BLOCK_BYTES", 200_000)
    monkeypatch.setattr(grouping, "GROUP_BYTES", 1_500_000)
    assert tables(misstep.load([tmp_path / "week", samples])) == on_threads


def test_a_worker_of_another_pool_keeps_to_threads(monkeypatch):
    monkeypatch.setitem(multiprocessing.current_process()._config, "daemon", True)
    assert in_pairs(os.getpid) == (os.getpid(), os.getpid())


def test_a_script_needs_no_main_guard_and_leaves_no_process_when_it_is_killed(tmp_path):
    (tmp_path / "script.py").write_text(
        "import os, time\n"
        "from misstep.loading.cores import Cores\n"
        "cores = Cores()\n"
        "cores.start_processes()\n"
        "print(cores.submit(lambda: cores.submit(os.getpid).result(60)).result(60), flush=True)\n"
        "time.sleep(60)\n"
    )
    with subprocess.Popen([sys.executable, tmp_path / "script.py"], stdout=subprocess.PIPE) as script:
        other = psutil.Process(int(script.stdout.readline()))
        assert other.pid != script.pid
        script.kill()
    deadline = time.monotonic() + 30
    while is_alive(other) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not is_alive(other)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False

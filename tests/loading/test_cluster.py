"""The same stages on a real two-worker Dask cluster, on loopback."""

import os
import sys

import pytest
from click.testing import CliRunner
from distributed import Client, LocalCluster, WorkerPlugin

import misstep
from misstep.cli import main
from misstep.loading import grouping, pieces
from tests.builders import runs, tables


@pytest.fixture(scope="module")
def client():
    loopback = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    quiet = {"scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}}
    environment = {"PYTHONPATH": os.pathsep.join(sys.path)}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, env=environment, **loopback, **quiet) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def week(write_jsonl, samples, monkeypatch):
    monkeypatch.setattr(pieces, "BLOCK_BYTES", 5000)
    monkeypatch.setattr(grouping, "GROUP_BYTES", 30_000)
    return [write_jsonl(runs(30)), samples]


def test_the_tables_equal_a_local_loads(client, week, tmp_path):
    command = ["load", *map(str, week), "--store", str(tmp_path / "store"), "--cluster", client.scheduler.address]
    assert CliRunner().invoke(main, command, catch_exceptions=False).exit_code == 0
    assert tables(misstep.open(tmp_path / "store")) == tables(misstep.load(week))


def test_also_when_a_worker_is_killed_half_way(client, week, tmp_path):
    class DieOnce(WorkerPlugin):
        """The first worker to finish a group dies before it can say so."""

        def transition(self, key, start, finish, **_):
            if finish == "memory" and str(key).startswith("build") and not (tmp_path / "died").exists():
                (tmp_path / "died").touch()
                os._exit(1)

    client.register_plugin(DieOnce())
    bench = misstep.load(week, cluster=client)
    assert (tmp_path / "died").exists()
    assert tables(bench) == tables(misstep.load(week))

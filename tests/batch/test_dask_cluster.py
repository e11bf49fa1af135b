import os
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

import voxlearn as vl
from voxlearn.batch.chunks import chunk_writer
from voxlearn.cases import dask_cluster as cluster
from voxlearn.cases.case_lists import Case
from voxlearn.cases.runner import run_cases, run_tasks
from voxlearn.cases.submission import ClusterError
from voxlearn.runtime.threads import thread_count


@pytest.fixture
def many(tmp_path):
    """A list that is long enough to be interrupted."""
    rng = np.random.default_rng(0)
    for number in range(200):
        vl.write_image(vl.Image(rng.random((12, 12, 12), np.float32), np.eye(4)), tmp_path / f"c{number}.nii")
    (tmp_path / "many.csv").write_text("\n".join(["image", *(f"c{number}.nii" for number in range(200))]))
    return tmp_path / "many.csv"


def wait_for_outputs(folder, count=5):
    while len(list(folder.glob("c*.nii.gz"))) < count:
        time.sleep(0.002)


@pytest.mark.parametrize(
    "line",
    [
        ("segment", "-o", "{}/labels"),
        ("denoise", "-o", "{}/clean"),
        ("compare", "-o", "{}/dice.csv"),
        ("features", "-o", "{}/f.csv", "--families", "statistics"),
    ],
    ids=lambda line: line[0],
)
def test_a_cluster_writes_the_same_bytes(command, study, scheduler, tmp_path, contents, line):
    for place, options in (("here", ()), ("there", ("--scheduler", scheduler.address))):
        outcome = command(line[0], "study/cases.csv", *(word.format(place) for word in line[1:]), *options)
        assert outcome.status == 0, outcome.err
    assert contents(tmp_path / "here") == contents(tmp_path / "there") != {}


def test_training_on_a_cluster_or_resumed_gives_the_same_model(
    command, scheduler, tmp_path, phantom, contents
):
    lines = ["image,label"]
    for number in range(20):
        scan = phantom((14, 14, 14), seed=number, radius=0.7 + number / 100)[0]
        vl.write_image(vl.Image(scan, np.eye(4)), tmp_path / f"t{number}.nii")
        lines.append(f"t{number}.nii,{'ab'[number % 7 > 3]}")
    (tmp_path / "cases.csv").write_text("\n".join(lines))
    found, there = [], ("--scheduler", scheduler.address)
    for place, options in (("here", ()), ("there", there), ("there", ())):
        learning = ("--target", "label", "--families", "statistics", "--model", "lda", "--positive", "b")
        outcome = command("train", "cases.csv", "-o", f"{place}/m.vxl", *learning, *options)
        assert outcome.status == 0, outcome.err
        assert command("predict", f"{place}/m.vxl", "cases.csv", "-o", f"{place}/p.csv", *options).status == 0
        found.append(contents(tmp_path / place))
    assert found[0] == found[1] == found[2]


def test_chunks_on_a_cluster_give_the_same_bytes(scheduler, tmp_path, phantom, contents, monkeypatch):
    monkeypatch.setattr(chunk_writer, "BOX_VALUES", 2**12)
    vl.write_image(phantom(dtype=np.float32)[0], tmp_path / "a.ome.zarr")
    for name, client in (("here.zarr", None), ("there.zarr", scheduler.client)):
        vl.run_by_chunk(vl.segment, tmp_path / "a.ome.zarr", tmp_path / name, method="kmeans", client=client)
    assert contents(tmp_path / "here.zarr") == contents(tmp_path / "there.zarr")


def test_each_slot_uses_one_thread_and_remembers_no_answers(scheduler):
    assert list(run_tasks(lambda _: thread_count(), [0, 1], "", scheduler.client)) == [1, 1]
    assert len(set(run_tasks(os.urandom, [8, 8], "", scheduler.client))) == 2


def test_a_worker_with_other_code_is_refused(scheduler, monkeypatch):
    monkeypatch.setattr("voxlearn.cases.runner.code_version", lambda: "0.0")
    with pytest.raises(ClusterError, match="Install the same"):
        list(run_tasks(abs, [1], "", scheduler.client))


def test_killing_the_command_or_a_worker_changes_nothing(many, scheduler, tmp_path, contents):
    vl.run_cohort(vl.segment, many, tmp_path / "whole", method="kmeans")
    line = [sys.executable, "-m", "voxlearn", "segment", many, "-o", tmp_path / "out", "--method", "kmeans"]
    with subprocess.Popen([*line, "--threads", "1"]) as process:
        wait_for_outputs(tmp_path / "out")
        process.kill()
    finished = [vl.read_image(path) for path in (tmp_path / "out").glob("c*.nii.gz")]
    assert len(finished) < 200

    victim = psutil.Process(next(iter(scheduler.client.run(os.getpid).values())))
    with ThreadPoolExecutor() as pool:
        running = pool.submit(
            vl.run_cohort, vl.segment, many, tmp_path / "out", method="kmeans", client=scheduler.client
        )
        wait_for_outputs(tmp_path / "out", len(finished) + 5)
        victim.kill()
        assert not running.done()
    assert running.result().resumed >= len(finished) - 1
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")


def test_a_case_that_kills_its_workers_fails_alone(scheduler):
    def tolerate(dask_scheduler, deaths):
        dask_scheduler.allowed_failures = deaths

    scheduler.client.run_on_scheduler(tolerate, deaths=0)
    cases = [Case(name, (), row=row) for name, row in zip("abcd", [1, 0, 2, 3], strict=True)]
    results = run_cases(lambda case: case.row or os._exit(1), cases, "", scheduler.client)
    scheduler.client.run_on_scheduler(tolerate, deaths=3)
    assert results.values == {"a": 1, "c": 2, "d": 3}
    assert "worker died" in results.failures["b"]


def test_new_workers_listen_on_loopback_only_and_share_the_threads():
    distributed = pytest.importorskip("distributed")
    with vl.use_threads(4), cluster.local_cluster(2) as client:
        assert list(run_tasks(lambda _: thread_count(), [0], "", client)) == [2]
        processes = [psutil.Process(), *map(psutil.Process, client.run(os.getpid).values())]
        ports = [
            port for process in processes for port in process.net_connections() if port.status == "LISTEN"
        ]
        assert {port.laddr.ip for port in ports} == {"127.0.0.1"}
        addresses = [client.scheduler.address, *client.nthreads()]
        assert all(address.startswith("tls://") for address in addresses)
        stranger = distributed.Security.temporary()
        with pytest.raises((OSError, distributed.comm.core.FatalCommClosedError)):
            distributed.Client(addresses[0], security=stranger, timeout=1, set_as_default=False)


def test_a_scheduler_without_voxlearn_is_a_short_error(scheduler, monkeypatch):
    monkeypatch.setattr("voxlearn.cases.submission.find_spec", {}.get)
    with pytest.raises(ClusterError, match="scheduler runs without voxlearn"):
        list(run_tasks(abs, [1], "", scheduler.client))


def test_a_lost_scheduler_is_a_short_error(monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "_PATIENCE_SECONDS", 1)
    ports = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=0, host="127.0.0.1", scheduler_kwargs=ports) as idle,
        cluster.joined_cluster(idle.scheduler_address) as client,
    ):
        threading.Timer(0.5, idle.close).start()
        with pytest.raises(ClusterError, match="lost"):
            list(run_tasks(abs, [1], "", client))


def test_an_absent_scheduler_is_a_short_error(command, study, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "_PATIENCE_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        outcome = command("segment", study / "cases.csv", "-o", "out", "--scheduler", address)
    assert outcome.status == 2
    assert f"No Dask scheduler answers at {address}" in outcome.err

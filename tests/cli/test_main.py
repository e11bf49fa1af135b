"""What the process does when its surroundings fail it."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

resource = pytest.importorskip("resource")
VOXLEARN = [sys.executable, "-m", "voxlearn"]


@pytest.fixture(autouse=True)
def scan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("scan.npy", np.arange(100.0).reshape(10, 10))


def test_a_name_outside_the_terminals_encoding_is_escaped():
    ascii_only = {**os.environ, "PYTHONIOENCODING": "ascii"}
    run = subprocess.run([*VOXLEARN, "convert", "scan.npy", "腦.npy"], env=ascii_only, capture_output=True)
    assert run.returncode == 0, run.stderr
    assert rb"\u8166.npy" in run.stdout


def test_a_disk_that_takes_nothing_is_found_before_the_input_is_read():
    def allow_no_bytes():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    line = [*VOXLEARN, "convert", "missing.npy", "out.npy"]
    run = subprocess.run(line, preexec_fn=allow_no_bytes, capture_output=True, text=True)
    assert (run.returncode, run.stderr[:27]) == (2, "Error: Cannot write out.npy")
    assert list(Path().iterdir()) == [Path("scan.npy")]


def test_a_closed_pipe_is_no_error():
    reading, writing = os.pipe()
    os.close(reading)
    run = subprocess.run([*VOXLEARN, "info", "scan.npy", "--json"], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert run.stderr == b""


def test_a_name_that_the_system_refuses_gets_one_line(command):
    outcome = command("info", "a" * 300 + ".npy")
    assert outcome.status == 2
    assert outcome.err.count("\n") == 1


def test_running_out_of_memory_gets_one_line(command, monkeypatch):
    monkeypatch.setattr(np, "load", lambda *_, **__: bytearray(2**60))
    outcome = command("info", "scan.npy")
    assert outcome.status == 2
    assert "memory" in outcome.err


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_file_name_that_is_not_utf8_is_shown_or_refused_plainly():
    name = os.fsdecode(b"caf\xe9.npy")
    Path("scan.npy").rename(name)
    assert subprocess.run([*VOXLEARN, "info", name, "--report", "r.html"]).returncode == 0
    run = subprocess.run([*VOXLEARN, "cases", ".", "-o", "cases.csv"], capture_output=True, text=True)
    assert run.returncode == 2
    assert "caf" in run.stderr


@pytest.mark.parametrize("words", [["--help"], ["info", "scan.npy"]])
def test_looking_at_a_file_does_not_wait_for_the_compiler(words):
    run = subprocess.run([sys.executable, "-X", "importtime", *VOXLEARN[1:], *words], capture_output=True)
    assert run.returncode == 0
    assert b" numba" not in run.stderr

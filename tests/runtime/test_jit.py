import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import voxlearn

HELPER = """
from voxlearn.runtime.jit import kernel

@kernel(inline=True)
def step(x):
    return x + {}
"""
CALLER = """
from voxlearn.helper import step
from voxlearn.runtime.jit import kernel

@kernel
def twice(x):
    return step(step(x))
"""
PROGRAM = "from voxlearn.caller import twice; print(twice(0), sum(twice.stats.cache_hits.values()))"


@pytest.fixture
def package(tmp_path):
    """A copy of the runtime, with a kernel that inlines a helper from another file."""
    folder = tmp_path / "voxlearn"
    source = Path(voxlearn.__file__).parent / "runtime"
    shutil.copytree(source, folder / "runtime", ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "__init__.py").touch()
    (folder / "helper.py").write_text(HELPER.format(1))
    (folder / "caller.py").write_text(CALLER)
    return folder


def answer_and_cache_hits(package, program=PROGRAM, **variables):
    environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    line = [sys.executable, "-B", "-c", program]
    return subprocess.check_output(line, cwd=package.parent, env=environment, text=True).split()


def test_the_cache_is_used_until_an_inlined_helper_changes(package, tmp_path):
    cache = tmp_path / "cache"
    assert answer_and_cache_hits(package, NUMBA_CACHE_DIR=cache) == ["2", "0"]
    assert answer_and_cache_hits(package, NUMBA_CACHE_DIR=cache) == ["2", "1"]
    assert list(cache.rglob("*.nbc"))
    (package / "helper.py").write_text(HELPER.format(5))
    assert answer_and_cache_hits(package, NUMBA_CACHE_DIR=cache) == ["10", "0"]


def test_an_upgrade_may_rename_the_class_of_an_argument(package):
    source = CALLER.replace("twice(x):", "twice(x, unit):")
    source += """
from collections import namedtuple
Unit = namedtuple("Unit", "size")
compiled, twice = twice, lambda x: compiled(x, Unit(1))
twice.stats = compiled.stats
"""
    for name in ("Before", "After"):
        (package / "caller.py").write_text(source.replace("Unit", name))
        assert answer_and_cache_hits(package, NUMBA_CACHE_DIR=package / "cache") == ["2", "0"]


def test_a_damaged_cache_is_replaced(package, tmp_path):
    answer_and_cache_hits(package, NUMBA_CACHE_DIR=tmp_path)
    next(tmp_path.rglob("*.nbi")).write_bytes(b"")
    assert answer_and_cache_hits(package, NUMBA_CACHE_DIR=tmp_path) == ["2", "0"]
    assert answer_and_cache_hits(package, NUMBA_CACHE_DIR=tmp_path) == ["2", "1"]


def test_kernels_compile_in_memory_where_no_folder_is_writable(package, tmp_path):
    # A file in a folder's place stops even root.
    (blocked := package / "__pycache__").touch()
    places = dict.fromkeys(["NUMBA_CACHE_DIR", "HOME", "XDG_CACHE_HOME"], blocked / "inside")
    assert answer_and_cache_hits(package, **places) == ["2", "0"]
    assert not list(tmp_path.rglob("*.nbc"))


RACE = """
import multiprocessing, os, time
from voxlearn.caller import twice

def compile_for(value, meeting):
    replace = os.replace
    os.replace = lambda *paths: (time.sleep(0.3), replace(*paths))  # a slow disk, so that the saves overlap
    meeting.wait()
    twice(value)

forks = multiprocessing.get_context("fork")
meeting = forks.Barrier(2)
workers = [forks.Process(target=compile_for, args=(value, meeting)) for value in (1, 0.5)]
for worker in workers:
    worker.start()
for worker in workers:
    worker.join()
print(twice(1), twice(0.5), sum(twice.stats.cache_hits.values()))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_two_processes_that_compile_for_different_types_at_once_leave_a_right_cache(package, tmp_path):
    assert answer_and_cache_hits(package, RACE, NUMBA_CACHE_DIR=tmp_path) == ["3", "2.5", "2"]

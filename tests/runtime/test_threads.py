import multiprocessing
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from voxlearn import InputError, use_threads
from voxlearn.runtime.threads import map_blocks, map_threads, serial_blas, thread_count


def block_sums():
    values = np.random.default_rng(0).normal(size=100_001)
    with use_threads(3):
        return map_blocks(lambda start, stop: values[start:stop].sum(), len(values), 1000)


def test_blocks_cover_the_range_in_order():
    with use_threads(4):
        assert map_blocks(lambda *bounds: bounds, 10, 4) == [(0, 4), (4, 8), (8, 10)]


def test_as_many_threads_work_as_were_asked_for():
    meeting = threading.Barrier(3, timeout=60)

    def meet(_):
        meeting.wait()
        return threading.get_ident()

    with use_threads(3):
        assert len(set(map_threads(meet, range(9)))) == 3
    with use_threads(1):
        assert set(map_threads(lambda _: threading.get_ident(), range(9))) == {threading.get_ident()}


def test_nested_calls_run_serially():
    with use_threads(2):
        assert map_threads(lambda _: thread_count(), range(4)) == [1] * 4
        assert thread_count() == 2


def test_an_error_stops_the_remaining_blocks():
    started = []

    def work(index):
        started.append(index)
        raise InputError("bad block")

    with use_threads(2), pytest.raises(InputError, match="bad block"):
        map_threads(work, range(1000))
    assert len(started) <= 2


def test_ctrl_c_does_not_wait_for_other_threads():
    started, released, finished = threading.Event(), threading.Event(), []
    caller = threading.get_ident()

    def work(_):
        if threading.get_ident() == caller:
            started.wait(60)
            raise KeyboardInterrupt
        started.set()
        finished.append(released.wait(60))

    with use_threads(2), pytest.raises(KeyboardInterrupt):
        map_threads(work, range(2))
    assert finished == []
    released.set()


def test_callers_on_several_threads_get_the_same_sums():
    with ThreadPoolExecutor(4) as callers:
        assert list(callers.map(lambda _: block_sums(), range(4))) == [block_sums()] * 4


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gets_a_pool_of_its_own():
    expected = block_sums()
    with multiprocessing.get_context("fork").Pool(1) as child:
        assert child.apply_async(block_sums).get(60) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="needs CPU affinity")
def test_the_default_follows_the_affinity_and_the_environment(monkeypatch):
    monkeypatch.delenv("VOXLEARN_THREADS", raising=False)
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert thread_count() == 1
    finally:
        os.sched_setaffinity(0, allowed)
    monkeypatch.setenv("VOXLEARN_THREADS", "5")
    assert thread_count() == 5


@pytest.mark.parametrize("count", [0, -1, 1.5])
def test_a_bad_count_is_refused(count):
    with pytest.raises(InputError, match="number of threads"), use_threads(count):
        pass


def test_blas_is_serial_inside_and_restored_after():
    def counts():
        return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]

    with serial_blas:  # loads every BLAS
        pass
    with threadpool_limits(2):
        before = counts()
        with serial_blas:
            with serial_blas:
                pass
            assert set(counts()) == {1}
        assert counts() == before
        with ThreadPoolExecutor(1) as another_thread:
            another_thread.submit(serial_blas.__enter__).result()
            assert set(counts()) == {1}
            serial_blas.__exit__()
        assert counts() == before

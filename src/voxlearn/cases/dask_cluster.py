"""Starting or joining a Dask cluster."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from voxlearn.cases.submission import ClusterError
from voxlearn.runtime.errors import InputError, import_extra
from voxlearn.runtime.threads import thread_count

_LOOPBACK = "127.0.0.1"
_PATIENCE_SECONDS = 10
_MOST_WORKERS = 1024
_SETTINGS = {
    # Each of Dask's debugging logs would hold its last 1,000 messages, with the tasks and results in them.
    "distributed.admin.low-level-log-length": 10,
    # Dask has the allocator hand every array back to the system, which slows chunked work by half.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}
# Web pages are served without TLS, and would show logs and the names of files.
_NO_PAGES: dict[str, Any] = {"distributed.scheduler.http.routes": [], "distributed.worker.http.routes": []}


@contextmanager
def local_cluster(workers: int) -> Iterator[Any]:
    """A client of new worker processes, which share this one's threads and listen on loopback only.

    Other users of the machine can reach those ports, so each demands a TLS key that is made for this run.
    """
    if not 1 <= workers <= _MOST_WORKERS:
        raise InputError(f"--workers must be from 1 to {_MOST_WORKERS}; got {workers}.")
    distributed = import_extra("distributed", extra="dask", purpose="--workers")
    import_extra("cryptography", extra="dask", purpose="--workers")
    security = distributed.Security.temporary()
    unused = {"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"}  # Dask opens these ports regardless
    import dask

    with (
        dask.config.set(_SETTINGS | _NO_PAGES),
        distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=0,  # jobs check the free memory themselves, and a paused worker would never resume
            env={"VOXLEARN_THREADS": str(max(1, thread_count() // workers))},
            host=_LOOPBACK,
            protocol="tls://",
            security=security,
            dashboard_address=None,
            scheduler_kwargs=unused,
            silence_logs=logging.CRITICAL,
        ) as cluster,
        distributed.Client(cluster, security=security, set_as_default=False) as client,
    ):
        yield client


@contextmanager
def joined_cluster(address: str) -> Iterator[Any]:
    """A client of the scheduler at an address, or of the one that wrote this `--scheduler-file`."""
    distributed = import_extra("distributed", extra="dask", purpose="--scheduler")
    is_file = address.endswith(".json")
    if is_file and not Path(address).is_file():
        raise ClusterError(f"{address} does not exist. Has the scheduler started?")
    where = {"scheduler_file" if is_file else "address": address}
    import dask

    try:
        with dask.config.set(_SETTINGS):
            client = distributed.Client(**where, timeout=_PATIENCE_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ClusterError(
            f"No Dask scheduler answers at {address}. Give the address that `dask scheduler` prints, such "
            f"as tcp://{_LOOPBACK}:8786."
        ) from error
    with client:
        yield client

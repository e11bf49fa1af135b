"""The options that spread a command over workers, and the way in for every job on images."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cyclopts import Parameter

from voxlearn.cases.checkpoints import Checkpoint
from voxlearn.cases.runner import Runner
from voxlearn.cli.options import Run
from voxlearn.io.reading import Reading
from voxlearn.io.spreadsheets.formats import is_table
from voxlearn.io.spreadsheets.table_reading import TableReading
from voxlearn.runtime.errors import InputError

_GROUP = "Case lists and huge images"


@Parameter(name="*", group=_GROUP)
@dataclass(frozen=True)
class Cluster:
    """Where the work is done. By default in this process.

    Parameters
    ----------
    workers
        Share the work among this many new processes on this machine.
    scheduler
        Share it among the workers of the Dask scheduler at this address, or in this .json file.
    """

    workers: int | None = None
    scheduler: str | None = None

    @contextmanager
    def connect(self, output: Path | None = None) -> Iterator[Runner]:
        """The runner to pass as a job's `client`. It keeps finished cases beside any `output` file."""
        checkpoint = Checkpoint.beside(output) if output else None
        if self.workers is None and self.scheduler is None:
            yield Runner(None, checkpoint)
            return
        if self.workers is not None and self.scheduler is not None:
            raise InputError("--workers starts a cluster and --scheduler joins one. Give only one of them.")
        from voxlearn.cases.dask_cluster import joined_cluster, local_cluster

        cluster = joined_cluster(str(self.scheduler)) if self.workers is None else local_cluster(self.workers)
        with cluster as client:
            if not client.nthreads():
                print("The scheduler has no workers yet. Waiting for them; Ctrl-C stops.", file=sys.stderr)
            yield Runner(client, checkpoint)


@Parameter(name="*", group=_GROUP)
@dataclass(frozen=True)
class Batch(Cluster):
    """The same for a job that writes images.

    Parameters
    ----------
    format
        The ending of a case list's outputs, such as nrrd. By default nii.gz; pictures and stacks stay such.
    by_chunk
        Never hold a whole image in memory, even one that fits.
    """

    format: str | None = None
    by_chunk: bool = False


HERE = Cluster()
"""Declare `cluster: Cluster = HERE`."""
BATCH = Batch()
"""Declare `batch: Batch = BATCH`."""


def run_image_job(
    job: str,
    images: Sequence[Path],
    outputs: Mapping[str, Path | None],
    options: Mapping[str, Any],
    *,
    mask: str | Path | None,
    truth: Path | None = None,
    reading: Reading,
    tables: TableReading,
    batch: Batch,
    run: Run,
) -> int:
    """Run a job on one scan or on a case list, and return the exit status."""
    from voxlearn.batch.image_jobs import find_job
    from voxlearn.batch.run_jobs import run_job

    listed = any(map(is_table, images))
    if listed and len(images) > 1:
        raise InputError("Give one case list, or the images of one scan.")
    if not listed and tables != TableReading():
        raise InputError("The options for reading tables are for a case list.")
    inputs = [*images, mask, None if listed else truth, options.get("model"), tables.join]
    # A case list's outputs are folders, which may well be one and the same.
    with run.start(inputs=inputs, outputs=dict.fromkeys(outputs.values())) as running:
        source = tables.table(images[0]) if listed else list(images)
        with batch.connect() as client:
            result = run_job(
                find_job(job),
                source,
                outputs,
                {**options, "mask": mask, "truth": truth, "reading": reading},
                file_format=batch.format,
                by_chunk=batch.by_chunk,
                client=client,
                also_read=[tables.join],
            )
        running.finish(result)
    return 1 if getattr(result, "failures", None) else 0

"""`voxlearn teach`."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import voxlearn as vl
from voxlearn.cases.case_lists import read_cases
from voxlearn.cli.cohort_options import HERE, Cluster
from voxlearn.cli.options import Mask, Output, ReadingOptions, Run, Seed
from voxlearn.cli.table_options import TableOptions
from voxlearn.io.reading import Reading
from voxlearn.io.spreadsheets.formats import is_table
from voxlearn.io.spreadsheets.table_reading import TableReading
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.outputs import check_outputs
from voxlearn.segmentation.teaching.marks import TeachingOptions

# `negative=None` lets cyclopts add --no-bias and its like, which the other commands switch off.
Learning = Annotated[
    TeachingOptions,
    Parameter(name="*", group="Learning", negative=None, negative_iterable=(), show_default=False),
]
_DEFAULTS = TeachingOptions()


def teach(
    images: list[Path],
    /,
    *,
    output: Output,
    labels: Path | None = None,
    mask: Mask = None,
    options: Learning = _DEFAULTS,
    seed: Seed = 0,
    reading: ReadingOptions = Reading(),
    tables: TableOptions = TableReading(),
    cluster: Cluster = HERE,
    run: Run = Run(),
) -> int:
    """Learn a segmentation from scribbles or from labelled scans, for `segment --model`.

    Example: `voxlearn teach t1.nii.gz --labels scribbles.nii.gz -o model.vxl --report model.html`

    Parameters
    ----------
    images
        The scan; several images are its channels. Or a case list with the columns `image` and `labels`.
    output
        Where to write the model, as a .vxl file.
    labels
        The marks: 0 is unmarked, and each other value is a class that keeps its value.
    """
    if output.suffix.lower() != ".vxl":
        raise InputError(
            f"teach writes a model, so {output.name} should end in .vxl. `segment` writes labels."
        )
    listed = any(map(is_table, images))
    if len(images) > 1 if listed else tables != TableReading():
        raise InputError("Give one case list or the images of one scan. Options for tables need a case list.")
    with run.start(inputs=[*images, labels, mask, tables.join], outputs=[output]) as running:
        source: Any = tables.table(images[0]) if listed else images
        if listed:
            check_outputs(running.outputs, (path for case in read_cases(source) for path in case.paths))
        with cluster.connect() as client:
            result = vl.teach(
                source, labels, mask, seed=seed, reading=reading, client=client, **vars(options)
            )
        result.model.save(output)
        running.finish(result)
    return 1 if result.failures else 0

"""`voxlearn teach`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import voxlearn as vl
from voxlearn.cli.cohort_options import HERE, Cluster
from voxlearn.cli.options import Mask, Output, ReadingOptions, Run, Seed
from voxlearn.cli.table_options import TableOptions
from voxlearn.images.reading import Reading
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.outputs import check_outputs
from voxlearn.tables.cases import read_cases
from voxlearn.tables.formats import is_table
from voxlearn.tables.reading import TableReading


def teach(
    images: list[Path],
    /,
    *,
    output: Output,
    labels: Path | None = None,
    mask: Mask = None,
    classifier: Literal["forest", "bayes"] = "forest",
    names: list[str] | None = None,
    background: bool = False,
    scales: list[float] | None = None,
    trees: int = 50,
    normalise: Annotated[bool | None, Parameter(negative="--no-normalise")] = None,
    bias: Annotated[bool | None, Parameter(negative="--no-bias")] = None,
    position: Annotated[bool | None, Parameter(negative="--no-position")] = None,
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
    classifier
        A random forest, or Bayes' rule with a Gaussian for each class.
    names
        The classes' names, from the lowest label up. By default those that the labels' file holds.
    background
        Learn the unmarked voxels too, as label 0. For full outlines, such as a mask of lesions.
    scales
        The widths in mm at which to look round a voxel. By default 1, 2, 4 and 8 voxels; in 2-D also 16.
    trees
        The size of the forest.
    normalise
        Bring each scan to one range. By default all but CT.
    bias
        Remove a bias field where a scan shows one. By default for volumes with a mask or padding, but not CT.
    position
        Use the position inside the mask. By default where several subjects are given.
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
                source,
                labels,
                mask,
                classifier=classifier,
                names=names or (),
                background=background,
                scales=scales,
                trees=trees,
                normalise=normalise,
                bias=bias,
                position=position,
                seed=seed,
                reading=reading,
                client=client,
            )
        result.model.save(output)
        running.finish(result)
    return 1 if result.failures else 0

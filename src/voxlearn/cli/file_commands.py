"""The commands that look at files, convert them and list them; the demo and the examples."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

import numpy as np

import voxlearn as vl
from voxlearn.cases.output_folders import FolderWriter
from voxlearn.cli.commands import command
from voxlearn.cli.running import Run
from voxlearn.io.reading import Reading
from voxlearn.io.spreadsheets.formats import check_table_output
from voxlearn.runtime.errors import OutputError


@command()
def demo(*, output: Path = Path("voxlearn-demo"), run: Run = Run()) -> None:
    """Find the brain and its tissues in a head, score the result and write its report.

    The head is the ICBM152 brain in a drawn skull, with bias and noise. Example: `voxlearn demo -o demo`

    Parameters
    ----------
    output
        The folder for the scan, its true and found labels, its brain mask, and the report.
    """
    from voxlearn.examples.demo_head import demo_head  # it loads Numba, which `--help` and `info` do without

    paths = [output / f"{name}.nii.gz" for name in ("t1", "truth", "labels", "brain_mask")]
    report = run.report or output / "report.html"
    writer, own = FolderWriter("demo", run.overwrite), paths if run.report else [*paths, report]
    writer.check(own)
    with replace(run, report=report).start(inputs=[], outputs=paths) as running:
        scan, truth = demo_head()
        result = vl.segment(scan, truth=truth)
        for image, path in zip((scan, truth, result.labels, result.brain_mask), paths, strict=True):
            vl.write_image(image, path)
            writer.record(path)
        running.finish(result)
        if report in own:
            writer.record(report)


@command()
def example(name: Literal["heads", "survival", "nuclei"], /, *, output: Path) -> None:
    """Write a small simulated study, with its true answers, for the tutorial of the same name.

    Example: `voxlearn example heads -o heads`

    Parameters
    ----------
    name
        MRI of heads in BIDS; PET/CT in DICOM with contours and follow-up; or pictures of nuclei.
    output
        A new or empty folder.
    """
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise OutputError(f"{output} exists already. Name a new or empty folder.")
    import_module(f"voxlearn.examples.{name}").write(output, np.random.default_rng(0))
    print(f"Wrote simulated data to {output}: {', '.join(sorted(path.name for path in output.iterdir()))}")


@command("describe", first=["series", "time"])
def info(image: Path, /, *, run: Run = Run(), **options: Any) -> None:
    """Show an image's shape, spacing, orientation and range.

    Example: `voxlearn info dicom/ --series 3`

    Parameters
    ----------
    image
        An image file, or a folder of DICOM files.
    """
    with run.start(inputs=[image]) as running:
        running.finish(vl.describe(image, **options))


@command(first=["like", "series", "roi", "align"])
def convert(
    source: Path, target: Path, /, *, like: Path | None = None, reading: Reading = Reading(), run: Run = Run()
) -> None:
    """Write an image in another format.

    Example: `voxlearn convert dicom/ ct.nii.gz`

    Parameters
    ----------
    source
        An image file, or a folder of DICOM files.
    target
        The file to write: .nii.gz, .nii, .nrrd, .mha, .tif, .ome.zarr, .png or .npy; or .dcm for labels,
        with --like.
    like
        Put the image on the grid of this scan: to fill an RTSTRUCT, write a DICOM SEG or, with --align,
        resample.
    """
    from voxlearn.io.convert import convert as convert_image

    with run.start(inputs=[source, like], outputs=[target]) as running:
        running.finish(convert_image(source, target, like=like, reading=reading))


@command(first=["roi"])
def cases(folder: Path, /, *, output: Path, roi: tuple[str, ...] = (), run: Run = Run()) -> None:
    """Draft a case list from a folder of scans and masks.

    Example: `voxlearn cases study/ -o cases.csv`

    Parameters
    ----------
    folder
        The folder to search, with its subfolders.
    output
        The case list to write. Its paths are relative to it.
    roi
        Keep only these structures of each RTSTRUCT, such as GTV or 'GTV*'. Capitals do not matter.
    """
    from voxlearn.cases.discovery import check_unedited

    check_table_output(output)
    with run.start(inputs=[folder], outputs=[output]) as running:
        draft = vl.draft_cases(folder, relative_to=output.parent, roi=roi)
        if output.exists() and not run.overwrite:
            check_unedited(output, draft)
        vl.write_table(draft.table, output)
        running.finish(draft, [draft.cases, draft.unpaired])

"""`voxlearn demo`."""

from dataclasses import replace
from pathlib import Path

import voxlearn as vl
from voxlearn.cli.options import Output, Run


def demo(*, output: Output = Path("voxlearn-demo"), run: Run = Run()) -> None:
    """Segment a real brain scan, score the result and write its report.

    The scan is the MNI152 T1 template that comes with nilearn. Example: `voxlearn demo -o demo`

    Parameters
    ----------
    output
        The folder for the scan, its true and found labels, and the report.
    """
    from voxlearn.segmentation.template import TISSUES, template_brain

    paths = [output / f"{name}.nii.gz" for name in ("t1", "truth", "labels")]
    with replace(run, report=run.report or output / "report.html").start(inputs=[], outputs=paths) as running:
        scan, truth = template_brain()
        result = vl.segment(scan, names=TISSUES, truth=truth)
        for image, path in zip((scan, truth, result.labels), paths, strict=True):
            vl.write_image(image, path)
        running.finish(result)

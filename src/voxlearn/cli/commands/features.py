"""`voxlearn features`."""

import json
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import voxlearn as vl
from voxlearn.cli.cohort_options import HERE, Cluster
from voxlearn.cli.feature_options import DEFAULTS, FeatureOptions
from voxlearn.cli.options import ReadingOptions, Run, Seed
from voxlearn.cli.table_options import TableOptions
from voxlearn.features.catalogue import FAMILIES, explain_features
from voxlearn.features.settings import FeatureSettings
from voxlearn.io.image_files import check_writable_format
from voxlearn.io.reading import Reading
from voxlearn.io.spreadsheets.formats import check_table_output, is_table
from voxlearn.io.spreadsheets.table_reading import TableReading
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.outputs import check_outputs


@Parameter(name="*", group="Reliability")
@dataclass(frozen=True)
class Reliability:
    """How far each feature depends on who drew the mask.

    Parameters
    ----------
    second_mask
        A second reader's mask, or the case list's column of those. Gives each feature's ICC.
    perturb
        Give each feature's ICC over this many randomly shifted outlines.
    icc
        Write the ICCs to this table, instead of beside the output as `NAME_icc`.
    """

    second_mask: str | None = None
    perturb: int = 0
    icc: Path | None = None
    seed: Seed = 0

    def table_path(self, output: Path) -> Path | None:
        """Where the ICCs go, if there are any."""
        ending = check_table_output(output)
        if self.second_mask or self.perturb:
            check_table_output(self.icc or output)
            return self.icc or output.with_name(f"{output.name[: -len(ending)]}_icc{ending}")
        if self.icc:
            raise InputError("--icc needs a second reading of the regions. Add --second-mask or --perturb.")
        return None


_ONE_READING = Reliability()


def features(
    image: Path | None = None,
    mask: str | None = None,
    /,
    *,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    mask_option: Annotated[str | None, Parameter(name="--mask", show=False)] = None,
    channels: tuple[Path, ...] = (),
    reference_mask: Path | None = None,
    explain: Annotated[bool, Parameter(name="--list")] = False,
    mapped: Annotated[str | None, Parameter(name="--map", group="Feature maps")] = None,
    radius: Annotated[float | None, Parameter(group="Feature maps")] = None,
    reliability: Reliability = _ONE_READING,
    settings: FeatureOptions = DEFAULTS,
    reading: ReadingOptions = Reading(),
    tables: TableOptions = TableReading(),
    cluster: Cluster = HERE,
    run: Run = Run(),
) -> int:
    """Measure the intensity, shape, texture and margin of each region, as IBSI defines them.

    Example: `voxlearn features ct.nii.gz tumour.nii.gz -o features.csv --bin-width 25`

    Parameters
    ----------
    image
        A scan, or a case list.
    mask
        The regions, as labels. Without it, all but the padding is one region.
    output
        The table to write, with a row for each region. With `--map`, the image.
    channels
        Further channels of the same scan. Their columns end in `_ch2`, `_ch3` and so on.
    reference_mask
        The tissue for `--normalise reference`. A case list names it in a column `reference_mask`.
    explain
        Explain each feature, or those of `--families`, and stop.
    mapped
        Write this feature, such as `cm_contrast` or `ih_entropy`, for the ball round every voxel.
    radius
        Of that ball, in mm. The default is three voxels.
    """
    if explain:
        _explain(settings, as_json=run.json)
        return 0
    if image is None or output is None:
        raise InputError("Name an image and an output: voxlearn features IMAGE MASK -o features.csv")
    listed, wants_icc = is_table(image), reliability.second_mask or reliability.perturb or reliability.icc
    mistakes = {
        "The mask is named twice. Further channels go after --channels.": mask and mask_option,
        "--radius is the size of a map's ball. Add --map NAME.": radius is not None and not mapped,
        "--map works on one image, not on a case list.": mapped and listed,
        "A map has no ICC. Leave out --second-mask and --perturb.": mapped and wants_icc,
        "A case list names its further channels in columns such as image_t2.": listed and channels,
        "The options for reading tables are for a case list.": not listed and tables != TableReading(),
    }
    for message, is_made in mistakes.items():
        if is_made:
            raise InputError(message)

    mask = mask or mask_option
    icc = None if mapped else reliability.table_path(output)
    inputs = [image, mask, *channels, reference_mask, reliability.second_mask, tables.join]
    shared: dict[str, Any] = {"settings": settings, "reference_mask": reference_mask, "reading": reading}
    with run.start(inputs=inputs, outputs=[output, icc]) as running:
        if mapped:
            check_writable_format(output)
            shown = vl.feature_map([image, *channels], mapped, mask, radius=radius, **shared)
            vl.write_image(shown.values, output)
            running.finish(shown)
            return 0
        source = tables.table(image) if listed else [image, *channels]
        if listed:
            from voxlearn.features.extract import case_files

            cases = case_files(source, settings, reliability.second_mask)
            check_outputs(running.outputs, (path for case in cases for path in case.paths))
        shared |= {name: getattr(reliability, name) for name in ("second_mask", "perturb", "seed")}
        with cluster.connect(output) as client:
            result = vl.measure_features(source, mask, client=client, **shared)
        vl.write_table(result.table, output)
        if icc:
            vl.write_table(result.icc, icc)
        running.finish(result)
    return 1 if result.failures else 0


def _explain(settings: FeatureSettings, *, as_json: bool) -> None:
    rows = explain_features(settings.families or tuple(FAMILIES))
    if as_json:
        print(json.dumps({"features": rows}))
        return
    for family, members in groupby(rows, lambda row: row["family"]):
        print(f"\n{family}")
        for row in members:
            only = f" ({row['images']} only)" * (row["images"] != "any")
            print(f"  {row['feature']:<29} {row['meaning']}{only}")
    print("\nTexture columns end in their aggregation, as in cm_contrast_3D_avg and szm_sze_3D.")

"""`voxlearn features`."""

import json
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from voxlearn.cli.feature_options import DEFAULTS, FeatureOptions
from voxlearn.cli.options import ReadingOptions, Run, Seed
from voxlearn.cli.table_options import TableOptions
from voxlearn.features.catalogue import FAMILIES, explain_features
from voxlearn.features.settings import FeatureSettings
from voxlearn.images.reading import Reading
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.outputs import check_outputs
from voxlearn.tables.formats import check_table_output, is_table
from voxlearn.tables.reading import TableReading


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
    second_mask: Annotated[str | None, Parameter(group="Reliability")] = None,
    perturb: Annotated[int, Parameter(group="Reliability")] = 0,
    icc: Annotated[Path | None, Parameter(group="Reliability")] = None,
    seed: Annotated[Seed, Parameter(group="Reliability")] = 0,
    settings: FeatureOptions = DEFAULTS,
    reading: ReadingOptions = Reading(),
    tables: TableOptions = TableReading(),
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
    second_mask
        A second reader's mask, or the case list's column of those. Gives each feature's ICC.
    perturb
        Give each feature's ICC over this many randomly shifted outlines.
    icc
        Write the ICCs to this table, instead of beside the output as `NAME_icc`.
    """
    if explain:
        _explain(settings, as_json=run.json)
        return 0
    if image is None or output is None:
        raise InputError(
            "Name what to measure and where it goes: `voxlearn features IMAGE MASK -o features.csv`."
        )
    if mask and mask_option:
        raise InputError("The mask is named twice. Further channels go after --channels.")
    mask, compared = mask or mask_option, bool(second_mask or perturb)
    if icc and not compared:
        raise InputError("--icc needs a second reading of the regions. Add --second-mask or --perturb.")
    if radius is not None and not mapped:
        raise InputError("--radius is the size of a map's ball. Add --map NAME, or leave it out.")
    if mapped and (compared or is_table(image)):
        raise InputError("--map works on one image, and without --second-mask or --perturb.")
    if is_table(image) and channels or not is_table(image) and tables != TableReading():  # noqa: RUF021
        raise InputError(
            "--channels is for an image, and the options for reading tables are for a case list."
        )
    inputs = [image, mask, *channels, reference_mask, second_mask, tables.join]

    if mapped:
        from voxlearn.features.maps import feature_map
        from voxlearn.images.files import write_image

        with run.start(inputs=inputs, outputs=[output]) as running:
            shown = feature_map(
                [image, *channels],
                mapped,
                mask,
                radius=radius,
                settings=settings,
                reference_mask=reference_mask,
                reading=reading,
            )
            write_image(shown.values, output)
            running.finish(shown)
        return 0

    import pandas as pd

    from voxlearn.features.cases import case_files
    from voxlearn.features.extract import measure_features
    from voxlearn.tables.files import write_table

    ending = check_table_output(output)
    if compared:
        icc = icc or output.with_name(f"{output.name[: -len(ending)]}_icc{ending}")
        check_table_output(icc)
    with run.start(inputs=inputs, outputs=[output, icc]) as running:
        source = tables.table(image) if is_table(image) else [image, *channels]
        if is_table(source):
            check_outputs(
                running.outputs,
                (path for case in case_files(source, settings, second_mask) for path in case.paths),
            )
        result = measure_features(
            source, mask, settings=settings, reference_mask=reference_mask, second_mask=second_mask,
            perturb=perturb, seed=seed, reading=reading,
        )  # fmt: skip
        write_table(result.table, output)
        if icc:
            write_table(pd.DataFrame(result.reliability), icc)
        running.finish(result)
    return 1 if result.failures else 0


def _explain(settings: FeatureSettings, *, as_json: bool) -> None:
    rows = explain_features(settings.families or tuple(FAMILIES))
    if as_json:
        print(json.dumps({"features": rows}))
        return
    for family in dict.fromkeys(row["family"] for row in rows):
        print(f"\n{family}")
        for row in (row for row in rows if row["family"] == family):
            only = f" ({row['images']} only)" * (row["images"] != "any")
            print(f"  {row['feature']:<29} {row['meaning']}{only}")
    print("\nTexture columns end in their aggregation, as in cm_contrast_3D_avg and szm_sze_3D.")

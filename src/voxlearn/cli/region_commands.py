"""The commands that make one model or table from marked regions, of a scan or of a whole case list."""

import json
from itertools import groupby
from pathlib import Path
from typing import Any

import voxlearn as vl
from voxlearn.cli.commands import command
from voxlearn.cli.running import Run, Workers, check_model_output, names_case_list
from voxlearn.io.image_files import check_writable_format
from voxlearn.io.spreadsheets.formats import check_table_output
from voxlearn.io.spreadsheets.table_reading import TableReading
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.options import grouped
from voxlearn.runtime.outputs import check_outputs


@command("teach", first=["labels", "mask", "names", "background"])
def teach(
    images: list[Path],
    /,
    *,
    output: Path,
    tables: TableReading = TableReading(),
    where: Workers = Workers(),
    run: Run = Run(),
    **options: Any,
) -> int:
    """Learn a segmentation from scribbles or from labelled scans, for `segment --model`.

    Example: `voxlearn teach t1.nii.gz --labels scribbles.nii.gz -o model.vxl --report model.html`

    Parameters
    ----------
    images
        The scan; several images are its channels. Or a case list with the columns `image` and `labels`.
    output
        Where to write the model, as a .vxl file.
    """
    from voxlearn.cases.case_lists import read_cases

    check_model_output(output)
    listed = names_case_list(images, tables)
    inputs = [*images, options.get("labels"), options.get("mask"), tables.join]
    with run.start(inputs=inputs, outputs=[output]) as running:
        source: Any = tables.table(images[0]) if listed else images
        if listed:
            check_outputs(running.outputs, (path for case in read_cases(source) for path in case.paths))
        with where.connect() as client:
            result = vl.teach(source, client=client, **options)
        result.model.save(output)
        return running.finish(result)


@command(
    "measure_features", first=["bin_width", "bin_count", "resample", "region", "families", "roi", "catalogue"]
)
def features(
    image: Path | None = None,
    regions: str | None = None,
    /,
    *,
    output: Path | None = None,
    channels: tuple[Path, ...] = (),
    catalogue: bool = False,
    mapped: str | None = None,
    radius: float | None = None,
    icc: Path | None = None,
    tables: TableReading = TableReading(),
    where: Workers = Workers(),
    run: Run = Run(),
    **options: Any,
) -> int:
    """Measure the intensity, shape, texture and margin of each region, as IBSI defines them.

    Example: `voxlearn features ct.nii.gz tumour.nii.gz -o features.csv --bin-width 25`

    Parameters
    ----------
    image
        A scan, or a case list.
    regions
        The mask, or several regions as labels. Without it, all but the padding is one region.
    output
        The table to write, with a row for each region. With --map, the image.
    channels
        Further channels of the same scan. Their columns end in `_ch2`, `_ch3` and so on.
    catalogue
        Explain each feature, or those of --families, and stop.
    mapped
        Write this feature, such as `cm_contrast` or `ih_entropy`, for the ball round every voxel.
    radius
        The radius of that ball, in mm. The default is three voxels.
    icc
        Write the ICCs of --second-mask or --perturb to this table, not beside the output as `NAME_icc`.
    """
    options = grouped(vl.measure_features, options)
    if catalogue:
        _explain(options["settings"].families, as_json=run.json)
        return 0
    if image is None or output is None:
        raise InputError("Name an image and an output: voxlearn features IMAGE MASK -o features.csv")
    listed = names_case_list([image], tables)
    is_read_twice = options.get("second_mask") or options.get("perturb")
    mistakes = {
        "The mask is named twice. Further channels go after --channels.": regions and "mask" in options,
        "--radius is the size of a map's ball. Add --map NAME.": radius is not None and not mapped,
        "--map works on one image, not on a case list.": mapped and listed,
        "A map has no ICC. Leave out --second-mask and --perturb.": mapped and (is_read_twice or icc),
        "--icc needs a second reading of the regions. Add --second-mask or --perturb.": icc
        and not is_read_twice,
        "A case list names its further channels in columns such as image_t2.": listed and channels,
    }
    for message, is_made in mistakes.items():
        if is_made:
            raise InputError(message)

    options.setdefault("mask", regions)
    masks = [options.get(name) for name in ("mask", "reference_mask", "second_mask")]
    inputs = [image, *channels, *masks, tables.join]
    if mapped:
        check_writable_format(output)
        options.pop("seed", None)
        with run.start(inputs=inputs, outputs=[output]) as running:
            shown = vl.feature_map([image, *channels], mapped, radius=radius, **options)
            vl.write_image(shown.values, output)
            return running.finish(shown)

    ending = check_table_output(output)
    if is_read_twice:
        icc = icc or output.with_name(f"{output.name[: -len(ending)]}_icc{ending}")
        check_table_output(icc)
    with run.start(inputs=inputs, outputs=[output, icc]) as running:
        source = tables.table(image) if listed else [image, *channels]
        if listed:
            from voxlearn.features.extract import case_files

            cases = case_files(source, options["settings"], options.get("second_mask"))
            check_outputs(running.outputs, (path for case in cases for path in case.paths))
        with where.connect(output) as client:
            result = vl.measure_features(source, client=client, **options)
        vl.write_table(result.table, output)
        if icc:
            vl.write_table(result.icc, icc)
        return running.finish(result)


def _explain(families: tuple[str, ...], *, as_json: bool) -> None:
    from voxlearn.features.catalogue import FAMILIES, explain_features

    rows = explain_features(families or tuple(FAMILIES))
    if as_json:
        print(json.dumps({"features": rows}))
        return
    for family, members in groupby(rows, lambda row: row["family"]):
        print(f"\n{family}")
        for row in members:
            only = "" if row["images"] == "any" else f" ({row['images']} only)"
            print(f"  {row['feature']:<29} {row['meaning']}{only}")
    print("\nTexture columns end in their aggregation, as in cm_contrast_3D_avg and szm_sze_3D.")

"""Writing compressed .nrrd and .mha files.

ITK writes the header, for an image of one voxel. The voxels are deflated here, which is several times faster.
"""

from pathlib import Path

import numpy as np

from voxlearn.images.image import Image
from voxlearn.images.labels import label_array, label_dtype
from voxlearn.images.pictures import note_unknown_spacing
from voxlearn.io.itk import objects
from voxlearn.io.itk.header import itk_format, read_text_header
from voxlearn.io.voxel_bytes import deflated, slabs_of


def write(image: Image, path: Path) -> None:
    """A .seg.nrrd file also names its segments, for Slicer."""
    note_unknown_spacing(image)
    fields = {objects.MODALITY_KEY: image.provenance.modality}
    if not image.space.scaled:
        fields[objects.SPACING_KEY] = "unknown"
    if path.name.lower().endswith(".seg.nrrd"):
        labels = label_array(image)
        image = image.with_data(labels.astype(label_dtype(labels.max())), image.provenance)
        fields |= _segment_fields(image)
    if image.provenance.colour:
        fields[objects.COLOUR_KEY] = "RGB"

    data, nrrd = objects.in_itk_axes(image), itk_format(path) == "NrrdImageIO"
    voxels = list(deflated(slabs_of(data), gzip=nrrd))
    corner = np.zeros((1,) * image.ndim + image.data.shape[image.ndim :], data.dtype)
    header = _header_of(image.moved(image.affine, corner), fields, path)
    sizes = " ".join(map(str, data.shape[: data.ndim - image.multichannel][::-1]))
    if nrrd:
        channels = f"{image.channel_count} " if image.channel_count > 1 else ""
        header = _changed(_changed(header, "sizes: ", channels + sizes), "encoding: ", "gzip")
    else:
        compressed = f"True\nCompressedDataSize = {sum(map(len, voxels))}"
        header = _changed(_changed(header, "DimSize = ", sizes), "CompressedData = ", compressed)
    with path.open("wb") as file:
        file.writelines([header.encode(), *voxels])


def _segment_fields(labels: Image) -> dict[str, str | None]:
    fields: dict[str, str | None] = {}
    for index, label in enumerate(np.setdiff1d(labels.data, [0]).tolist()):
        name = labels.provenance.label_names.get(label, f"Label {label}")
        own = {"ID": f"Segment_{label}", "Name": name, "LabelValue": str(label), "Layer": "0"}
        fields |= {f"Segment{index}_{key}": value for key, value in own.items()}
    return fields


def _header_of(image: Image, fields: dict[str, str | None], path: Path) -> str:
    """What ITK writes before the uncompressed voxels."""
    target = objects.from_image(image)
    for key, value in fields.items():
        if value:
            target.SetMetaData(key, value)
    sample = path.with_suffix(path.suffix.lower())  # for .MHA, ITK would write two other files
    with objects.itk_errors_as(OSError):
        objects.sitk.WriteImage(target, str(sample), imageIO=itk_format(path))
    sample.replace(path)
    return path.read_bytes()[: read_text_header(path).offset].decode()


def _changed(header: str, field: str, value: str) -> str:
    before, _, rest = header.partition(f"\n{field}")
    return "\n".join([before, field + value, rest.partition("\n")[2]])

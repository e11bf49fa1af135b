"""The reader and the writer."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import napari
from napari.utils.notifications import show_info, show_warning

import voxlearn as vl
from voxlearn.io.contents import MOST_SCANS, check_holds_only_labels, read_contents
from voxlearn.io.image_files import ending, is_zarr, starts_as_dicom
from voxlearn.napari.layers import LayerData, Placed, label_colours, make_removing_safe, placed
from voxlearn.runtime.messages import gather_messages
from voxlearn.runtime.outputs import check_outputs

_CHANNEL_COLOURS = ("green", "magenta", "cyan", "yellow", "red", "blue", "gray", "bop orange")


def get_reader(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    """napari asks this whether voxlearn can open a file or folder. It leaves stacks of files to others."""
    if not isinstance(path, str) or not Path(path).exists():
        return None
    if Path(path).is_file() and not ending(path) and not path.lower().endswith((".zip", ".rec", ".brik")):
        return _read if starts_as_dicom(Path(path)) else None
    return _read


def _read(path: str) -> list[LayerData]:
    if viewer := napari.current_viewer():
        make_removing_safe(viewer)
    with _notifying():
        try:
            return read_layers(Path(path), placed(_open_layers()), vl.Reading())
        except vl.InputError as error:
            if any(f"`{option}=" in str(error) for option in ("series", "time")):
                raise vl.InputError(f"{error}\nChoose it under Plugins > voxlearn > Open.") from None
            raise


def read_layers(path: Path, shown: Sequence[Placed], reading: vl.Reading) -> list[LayerData]:
    """The layers for all that a file or folder holds, placed among those that are `shown`."""
    shown, layers = list(shown), []
    scans = [each.image for each in reversed(shown) if not each.image.provenance.labels]
    for name, image in read_contents(path, scans, reading):
        place = Placed.among(image, shown)
        if image.provenance.labels:
            earlier = sum(each.image.provenance.labels for each in shown)
            first = earlier if image.data.max() <= 1 else 0  # each mask in a colour of its own
            layers.append(place.layer(image, name, colormap=label_colours(first)))
        elif image.multichannel and not image.provenance.colour:
            layers += _channel_layers(place, name)
        elif image.provenance.modality == "PT":
            layers.append(place.layer(image, name, colormap="inferno", blending="additive"))
        else:
            layers.append(place.layer(image, name))
        shown.append(place)
    return sorted(layers, key=lambda layer: (layer[2] == "labels", "blending" in layer[1]))  # PET over CT


def _channel_layers(place: Placed, name: str) -> list[LayerData]:
    if (count := place.image.channel_count) > MOST_SCANS:
        raise vl.LimitError(f"{name} has {count} channels or volumes. Choose one with `time=`.")
    layer = partial(place.layer, blending="additive")
    pairs = zip(place.image.channels(), _CHANNEL_COLOURS, strict=False)
    return [layer(image, f"{name} {number}", colormap=tint) for number, (image, tint) in enumerate(pairs, 1)]


def write_layer(path: str, data: Any, state: Mapping[str, Any]) -> list[str]:
    """Write a layer with the axes, position and header of its scan."""
    layers = _open_layers()
    if not ending(path) and not Path(f"{path}.nii.gz").exists():  # napari offers a name without an ending
        path += ".nii.gz"
    try:
        with _notifying():
            image = Placed.of_layer(data, state, layers).image
            check_keeps_scans(path, layers)
            if image.provenance.labels:
                check_holds_only_labels(Path(path))
            vl.write_image(image, path)
    except vl.InputError as error:  # napari takes a ValueError to mean that no writer was found
        raise vl.OutputError(str(error)) from None
    return [path]


def check_keeps_scans(path: str, layers: Iterable[Any]) -> None:
    """Refuse to write over the file of any scan in the viewer."""
    scans = [layer for layer in layers if isinstance(layer, napari.layers.Image)]
    files = [each.image.provenance.path for each in placed(scans)]
    files += [layer.source.path for layer in scans]
    check_outputs([path], [file for file in files if file and (Path(file).is_file() or is_zarr(Path(file)))])


def demo_layers() -> list[LayerData]:
    """The head of `voxlearn demo`."""
    from voxlearn.examples.demo_head import demo_head

    head, _ = demo_head()
    return [Placed.among(head, placed(_open_layers())).layer(head, "head")]


def _open_layers() -> list[Any]:
    """napari tells a reader or writer nothing of the other layers."""
    viewer = napari.current_viewer()
    return list(viewer.layers) if viewer else []


@contextmanager
def _notifying() -> Iterator[None]:
    with gather_messages(private=True) as messages:
        yield
    for text in messages.notes:
        show_info(text)
    for text in messages.warnings:
        show_warning(text)

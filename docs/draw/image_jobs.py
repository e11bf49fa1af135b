"""The pictures of the pages about images: segmenting, registering, filtering, measuring and cohorts."""

from pathlib import Path
from typing import Any
from zipfile import ZipFile

import nibabel
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from pydicom import dcmread
from saving import DATA, draw, save_figure, save_report
from skimage.segmentation import mark_boundaries

import voxlearn as vl

HEADS = DATA / "heads" / "clinical"
BRAINS = [DATA / "brain" / name for name in ("ms_patient26", "ms_patient19", "mslesseg_p18", "mslesseg_p39")]
SARCOMA = DATA / "ibsi2" / "sarcoma" / "STS_002"
BLUE, ORANGE, GREEN = "#0072b2", "#e69f00", "#009e73"
SAGITTAL, CORONAL, AXIAL = range(3)


def panels(*titles: str, height: float = 3.4) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(8, height), layout="constrained")
    row = list(figure.subplots(1, len(titles)))
    for axes, title in zip(row, titles, strict=True):
        axes.set_title(title, fontsize=10)
        axes.set_axis_off()
    return figure, row


def cut(image: vl.Image, share: float = 0.5, axis: int = AXIAL) -> tuple[np.ndarray, float]:
    """The slice at a share of the way along an axis, as a radiologist views it, and its pixels' aspect."""
    upright = nibabel.as_closest_canonical(image.to_nibabel())
    width, height = np.delete(upright.header.get_zooms()[:3], axis)
    values = np.take(upright.get_fdata(), int(share * upright.shape[axis]), axis)
    return values.T[::-1, ::-1], height / width


def show(axes: Axes, image: vl.Image, share: float = 0.5, axis: int = AXIAL, **style: Any) -> Any:
    values, aspect = cut(image, share, axis)
    grey = {"cmap": "gray", "vmax": np.nanpercentile(values, 99.5)}
    return axes.imshow(values, aspect=aspect, **grey | style)


def overlay(axes: Axes, labels: vl.Image, colours: list[str], share: float = 0.5) -> None:
    values, aspect = cut(labels, share)
    style = {"cmap": ListedColormap(colours), "vmin": 1, "vmax": len(colours), "interpolation": "nearest"}
    axes.imshow(np.ma.masked_equal(values, 0), aspect=aspect, alpha=0.75, **style)


def outline(axes: Axes, mask: vl.Image, share: float = 0.5, axis: int = AXIAL, colour: str = ORANGE) -> None:
    axes.contour(cut(mask, share, axis)[0], [0.5], colors=colour, linewidths=1.2)


def segment() -> None:
    scan = vl.read_image(HEADS / "patient01" / "study1_T1W.nii.gz")
    result = vl.segment(scan)
    figure, row = panels("T1-weighted scan", "Labels", "Uncertainty")
    for axes in row[:2]:
        show(axes, scan, 0.55, vmax=600)
    overlay(row[1], result.labels, [BLUE, ORANGE, GREEN], 0.55)
    show(row[2], result.uncertainty, 0.55, cmap="magma", vmax=1)
    tissues = zip(result.table.itertuples(), [BLUE, ORANGE, GREEN], strict=True)
    keys = [Patch(color=colour, label=f"{each.name}, {each.volume_ml:.0f} mL") for each, colour in tissues]
    figure.legend(handles=keys, loc="outside lower center", ncols=3, frameon=False)
    save_figure(figure, "segment.jpg")


def heads() -> None:
    figure, row = panels("T1", "T2", "FLAIR")
    for axes, sequence in zip(row, ("T1W", "T2W", "FLAIR"), strict=True):
        scan = vl.read_image(HEADS / "patient01" / f"study1_{sequence}.nii.gz")
        show(axes, scan, 0.55)
        outline(axes, vl.segment(scan).brain_mask, 0.55)
    save_figure(figure, "heads.jpg")


def register() -> None:
    fixed, moving = (vl.read_image(HEADS / "patient12" / f"study{visit}_FLAIR.nii.gz") for visit in (1, 2))
    figure, row = panels("Fixed: the first visit", "Second visit, unregistered", "Second visit, registered")
    for axes, image in zip(
        row, (fixed, vl.align(moving, fixed), vl.register(moving, fixed).image), strict=True
    ):
        axes.imshow(np.zeros(cut(fixed)[0].shape), cmap="gray")
        show(axes, image, 0.55)
    save_figure(figure, "register.jpg")


def ventricles(scan: vl.Image) -> vl.Image:
    """The thick parts of the CSF that lie deep in the brain."""
    labels = vl.segment(scan).labels
    depths = vl.refine(labels.with_data(labels > 0), fill_holes=True, grow=-20).labels
    core = vl.refine(labels.with_data((labels == 1) & (depths > 0)), grow=-2).labels
    return vl.refine(core, largest=2, grow=2).labels


def atlases() -> None:
    figure, row = panels("Atlas 1", "Atlas 2", "Atlas 3", "New scan: the result", height=2.7)
    cases = []
    for axes, brain in zip(row, BRAINS[1:], strict=False):
        scan = vl.read_image(brain / "T1.nii.gz")
        labels = ventricles(scan)
        vl.write_image(labels, f"{brain.name}.nii.gz")
        cases.append({"case": brain.name, "image": brain / "T1.nii.gz", "labels": f"{brain.name}.nii.gz"})
        show(axes, scan, vmin=0)
        overlay(axes, labels, [BLUE])
    pd.DataFrame(cases).to_csv("atlases.csv", index=False)
    scan = vl.read_image(BRAINS[0] / "T1.nii.gz")
    show(row[-1], scan, vmin=0)
    overlay(row[-1], vl.segment(scan, atlases="atlases.csv").labels, [ORANGE])
    save_figure(figure, "atlases.jpg")


def refine() -> None:
    picture = vl.read_image(DATA / "microscopy" / "nuclei" / "1609b1b8.png")
    labels = vl.segment(picture, method="threshold", classes=2).labels
    result = vl.refine(labels, keep=2, split=True)
    figure, row = panels("Picture", "After a threshold", f"After refine: {result.count} objects", height=2.9)
    row[0].imshow(picture.channel(0).data, cmap="gray")
    row[1].imshow(labels.data, cmap="gray")
    colours = np.random.default_rng(0).uniform(0.25, 1, (result.count + 1, 3))
    colours[0] = 0
    row[2].imshow(colours[result.labels.data], interpolation="nearest")
    save_figure(figure, "refine.jpg")


def supervoxels() -> None:
    scan = vl.read_image(BRAINS[0] / "T1.nii.gz")
    result = vl.supervoxels(scan, count=5000)
    figure, row = panels("Scan", "Borders of the supervoxels", "Their means")
    values = cut(scan)[0]
    brightest = np.percentile(values, 99.5)
    show(row[0], scan, vmin=0)
    grey, labels = (np.kron(each, np.ones((3, 3))) for each in (values / brightest, cut(result.labels)[0]))
    row[1].imshow(mark_boundaries(grey.clip(0, 1), labels.astype(int), color=(0.9, 0.45, 0), mode="inner"))
    show(row[2], result.mean, vmin=0, vmax=brightest)
    save_figure(figure, "supervoxels.jpg")


def denoise() -> None:
    scan = vl.read_image(HEADS / "patient01" / "study1_T1W.nii.gz")
    clean = vl.denoise(scan).image
    figure, row = panels("Scan", "Denoised", "What was removed", height=3)
    show(row[0], scan, 0.55, vmin=100, vmax=450)
    show(row[1], clean, 0.55, vmin=100, vmax=450)
    show(row[2], scan.with_data(scan.data - clean.data), 0.55, vmin=-40, vmax=40)
    rows, columns = cut(scan)[0].shape
    for axes in row:
        axes.set(xlim=(0.25 * columns, 0.75 * columns), ylim=(0.3 * rows + 0.5 * columns, 0.3 * rows))
    save_figure(figure, "denoise.jpg")


def features() -> None:
    scan, mask = (vl.read_image(SARCOMA / f"MR_T1_{part}.nii.gz") for part in ("image", "mask"))
    measured = vl.extract_features(scan, mask).iloc[0]
    figure, row = panels("Scan and mask", "Some of the measurements", "Map of cm_contrast", height=2.5)
    for axes in row[::2]:
        show(axes, scan)
    outline(row[0], mask)
    names = ["morph_volume", "morph_diam", "morph_sphericity", "stat_mean", "stat_std", "cm_contrast_3D_avg"]
    cells = [[name, f"{measured[name]:.5g}"] for name in names]
    row[1].table(cells, colWidths=[0.7, 0.3], bbox=(0.03, 0.1, 0.94, 0.8), edges="horizontal")
    show(row[2], vl.feature_map(scan, "cm_contrast", mask, radius=5).values, cmap="viridis")
    save_figure(figure, "features.jpg")


def filters() -> None:
    scan = vl.read_image(SARCOMA / "MR_T1_image.nii.gz")
    chosen = ["log:sigma=3", "wavelet:band=LH", "gabor:sigma=3,wavelength=5"]
    figure, row = panels("Scan", "Laplacian of Gaussian", "Wavelet", "Gabor", height=1.9)
    show(row[0], scan)
    for axes, name in zip(row[1:], chosen, strict=True):
        show(axes, vl.filter_image(scan, name).image)
    save_figure(figure, "filters.jpg")


def pet() -> None:
    ZipFile(DATA / "pet" / "sarcoma_STS_002_PET.zip").extractall("pet")
    scan = vl.read_image("pet")
    mask = vl.read_image(SARCOMA / "PET_mask.nii.gz", like=scan)
    measured = vl.extract_features(scan, mask, families="pet").iloc[0]
    figure, row = panels(
        "PET, the mask (orange) and 41% of SUVmax (blue)", "Some of the measurements", height=3
    )
    figure.colorbar(show(row[0], scan, cmap="gray_r", vmax=None), label="SUV")
    outline(row[0], mask)
    outline(row[0], mask.with_data((mask > 0) & (scan >= 0.41 * measured["pet_suv_max"])), colour=BLUE)
    cells = [[name, f"{value:.1f}"] for name, value in measured.filter(regex=r"^pet_\D+(41)?$").items()]
    row[1].table(cells, colWidths=[0.8, 0.2], bbox=(0.08, 0.05, 0.9, 0.9), edges="horizontal")
    save_figure(figure, "pet.jpg")


def dicom() -> None:
    ZipFile(DATA / "pet" / "sarcoma_STS_002_CT.zip").extractall("ct")
    scan = vl.read_image("ct")
    contours = next(path for path in Path("ct").rglob("*.dcm") if dcmread(path).Modality == "RTSTRUCT")
    mask = vl.read_image(contours, like=scan)
    figure, row = panels("Axial", "Coronal", "Sagittal", height=3)
    for axes, axis in zip(row, (AXIAL, CORONAL, SAGITTAL), strict=True):
        show(axes, scan, axis=axis, vmin=-160, vmax=240)
        outline(axes, mask, axis=axis)
    save_figure(figure, "dicom.jpg")


def section(title: str) -> str:
    """The selector of what stands under a heading of a report."""
    return f"section:has(h2:text-is('{title}')) .blocks"


def images() -> None:
    result = vl.describe(HEADS / "patient12" / "study1_T2W.nii.gz")
    save_report(result, "images.jpg", section("Image"), section("Facts"))


def cohorts() -> None:
    scans = [*sorted(HEADS.glob("*/study?_T1W.nii.gz")), *(brain / "T1.nii.gz" for brain in BRAINS)]
    names = [f"case{number}" for number in range(1, len(scans) + 1)]
    pd.DataFrame({"case": names, "image": scans}).to_csv("scans.csv", index=False)
    result = vl.run_cohort(vl.segment, "scans.csv", "tissue")
    save_report(result, "cohorts.jpg", section("Spread"), ".tiles >> nth=-1", width=1100)


if __name__ == "__main__":
    draw(
        segment,
        heads,
        register,
        atlases,
        refine,
        supervoxels,
        denoise,
        features,
        filters,
        pet,
        dicom,
        images,
        cohorts,
    )

"""The pictures of the tutorials. Each function runs its page's commands, and draws what they wrote."""

import os
import re
import shlex

import nibabel
import numpy as np
import pandas as pd
from image_jobs import BLUE, ORANGE, panels
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from saving import DOCS, draw, save_figure, save_report

import voxlearn as vl
from voxlearn.cli.main import main


def follow(page: str) -> None:
    text = (DOCS / "tutorials" / f"{page}.md").read_text("utf-8")
    for block in re.findall(r"^```sh\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        for line in block.replace("\\\n", " ").splitlines():
            program, *words = shlex.split(line)
            if program == "cd":
                os.chdir(*words)
            elif main(words):
                raise SystemExit(f"This failed: {line}")


def section(title: str, part: str = "") -> str:
    return f"section:has(h2:text-is('{title}')) {part}"


def heads() -> None:
    follow("heads")
    figure, row = panels("T1", "FLAIR", height=3.2)
    figure.set_figwidth(5.4)
    for axes, name in zip(row, ("T1w", "FLAIR"), strict=True):
        values = nibabel.load(f"study/sub-04/anat/sub-04_{name}.nii.gz").get_fdata()
        axes.imshow(values[::-1, ::-1, int(0.57 * values.shape[2])].T, cmap="gray")
    save_figure(figure, "tutorial_heads_scans.jpg")
    for name in ("tissue", "lesions"):
        save_report(f"{name}.html", f"tutorial_heads_{name}.jpg", ".tile", ".tile >> nth=3")
    save_report("sub-04.html", "tutorial_heads_one.jpg", ".viewer")

    found, truth = pd.read_csv("lesions/results.csv"), pd.read_csv("truth.csv")
    found = found.rename(columns={"volume_ml": "lesions_ml"})
    figure = Figure(figsize=(8, 2.8), layout="constrained")
    for axes, column in zip(figure.subplots(1, 3), truth.columns[1:], strict=True):
        axes.scatter(truth[column], found[column], color=BLUE, zorder=3)
        axes.axline((0, 0), slope=1, color="grey", linestyle=":")
        title = column.removesuffix("_ml").replace("_", " ")
        axes.set(title=title, xlabel="true (mL)", ylabel="measured (mL)")
        axes.spines[["top", "right"]].set_visible(False)
    save_figure(figure, "tutorial_heads_truth.png")


def survival() -> None:
    follow("survival")
    curves = section("Survival", ".plot"), section("Survival", ".plot >> nth=1")
    save_report("P001.html", "tutorial_survival_patient.png", section("Regions", ".blocks"))
    save_report("features.html", "tutorial_survival_features.png", ".plot")
    save_report("model.html", "tutorial_survival_estimate.png", "h1", section("Estimate", "table"))
    save_report("model.html", "tutorial_survival_curves.png", *curves)
    save_report("validation.html", "tutorial_survival_validation.png", *curves)
    save_report("risks.html", "tutorial_survival_risks.png", section("Cases", "table"))


def nuclei() -> None:
    follow("nuclei")
    figure, row = panels("A1, control", "B2, treated")
    for axes, well in zip(row, ("A1", "B2"), strict=True):
        axes.imshow(vl.read_image(f"pictures/{well}.tif").data, cmap="gray", vmin=0, vmax=230)
    save_figure(figure, "tutorial_nuclei_wells.jpg")

    result = vl.segment("pictures/A1.tif", model="nuclei.vxl")
    classes = {"cmap": ListedColormap([BLUE, ORANGE]), "vmin": 1, "vmax": 2}
    figure, row = panels("strokes", "labels", "uncertainty", height=2.4)
    for axes in row:
        axes.imshow(vl.read_image("pictures/A1.tif").data, cmap="gray")
    row[0].imshow(np.ma.masked_equal(vl.read_image("strokes.tif").data, 0), **classes)
    row[1].imshow(result.labels.data, alpha=0.5, **classes)
    row[2].imshow(np.ma.masked_less(result.uncertainty.data, 0.3), vmin=0.3, vmax=1)
    save_figure(figure, "tutorial_nuclei_teach.jpg")

    save_report("objects.html", "tutorial_nuclei_objects.jpg", ".tiles")
    save_report("clusters.html", "tutorial_nuclei_clusters.png", ".plot", ".plot >> nth=1")
    save_report("clusters.html", "tutorial_nuclei_counts.png", section("Against the labels", ".plot"))


if __name__ == "__main__":
    draw(heads, survival, nuclei)

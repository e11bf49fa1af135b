"""The pictures of the pages about `anomalies` and `teach`."""

import numpy as np
import pandas as pd
from image_jobs import BLUE, BRAINS, GREEN, ORANGE, cut, overlay, panels, show
from matplotlib.lines import Line2D
from saving import draw, save_figure, save_report
from scipy import ndimage

import voxlearn as vl

PATIENT = BRAINS[0]
SKY = "#56b4e9"


def anomalies() -> None:
    flair, truth = (vl.read_image(PATIENT / f"{name}.nii.gz") for name in ("FLAIR", "lesion_mask"))
    found = vl.anomalies(flair, direction="bright")
    outlines = {"experts": (truth, SKY), "anomalies": (found.mask, ORANGE)}
    figure, row = panels("", "", "", height=3.6)
    for axes, share in zip(row, (0.45, 0.485, 0.56), strict=True):
        show(axes, flair, share, vmin=0)
        for mask, colour in outlines.values():
            axes.contour(cut(mask, share)[0], [0.5], colors=colour, linewidths=0.9)
        axes.set(xlim=(20, 162), ylim=(200, 20))
    lines = [Line2D([], [], color=colour, label=name) for name, (_, colour) in outlines.items()]
    figure.legend(handles=lines, loc="outside lower center", ncols=2, frameon=False)
    save_figure(figure, "anomalies.jpg")
    save_report(found, "anomalies-report.jpg", "h1", ".viewer")


def teach() -> None:
    t1, share = vl.read_image(PATIENT / "T1.nii.gz"), 0.5
    tissues = vl.segment(t1).labels.data
    lines = np.zeros(t1.shape, bool)
    for row in range(50, 180, 24):
        lines[:, row : row + 2, int(share * t1.shape[2])] = True
    strokes = np.zeros(t1.shape, np.uint8)
    for label in (1, 2, 3):
        strokes[lines & ndimage.binary_erosion(tissues == label)] = label
    result = vl.teach(t1, t1.with_data(strokes)).segmentation

    figure, row = panels("Strokes", "Labels", "Uncertainty", height=3.5)
    for axes, labels in zip(row, (t1.with_data(strokes), result.labels), strict=False):
        show(axes, t1, share, vmin=0)
        overlay(axes, labels, [BLUE, ORANGE, GREEN], share)
    show(row[2], result.uncertainty, share, cmap="magma", vmax=1)
    for axes in row:
        axes.set(xlim=(20, 162), ylim=(200, 20))
    save_figure(figure, "teach.jpg")


def teach_report() -> None:
    cases = [
        {"id": folder.name, "image": folder / "FLAIR.nii.gz", "labels": folder / "lesion_mask.nii.gz"}
        for folder in BRAINS
    ]
    pd.DataFrame(cases).to_csv("patients.csv", index=False)
    taught = vl.teach("patients.csv", background=True, names=("lesion",))
    save_report(taught, "teach-report.png", "section:has(h2:text('Accuracy'))")


if __name__ == "__main__":
    draw(anomalies, teach, teach_report)

"""Copy the rows that matter most from the suites' pages to the top of docs/benchmarks.md."""

import re
from pathlib import Path

OVERVIEW = Path(__file__).parents[1] / "docs" / "benchmarks.md"
HEADER = "| work | voxlearn | peer | result |\n|---|---|---|---|\n"

# What the overview calls a row, its suite, and its name on that suite's page.
HEADLINES = [
    (
        "Volumes of CSF, grey and white matter in a clinical head, by the whole command",
        "segmentation",
        "`voxlearn segment`, a clinical head",
    ),
    (
        "Dice of grey and white matter against experts' labels, on four held-out heads at 2 mm",
        "segmentation",
        "the same on the 4 held-out heads at 2 mm, with no mask",
    ),
    ("Brain extraction, on six held-out heads", "brain_extraction", "brain mask, OASIS, held out (6 heads)"),
    (
        "Dice of white matter lesions: the mean, and each of the four patients that the method was tuned on",
        "lesions",
        "`anomalies` on FLAIR: Dice",
    ),
    (
        "Rigid registration of T1 to FLAIR, and its error in mm",
        "registration",
        "rigid, T1 to FLAIR of patient12, mm",
    ),
    (
        "Deformable registration of two 1 mm brains, and the Dice of their structures",
        "registration",
        "deformable, 1001 to 1000 at 1 mm, structure Dice",
    ),
    (
        "Separating nuclei in ten pictures",
        "segmentation",
        "nuclei in ten pictures, by threshold and `refine --split`",
    ),
    (
        "Radiomics features of a lung tumour, from a PyRadiomics parameter file",
        "filters",
        "The signature, from a parameter file",
    ),
    ("Radiomics features of 216 small regions", "features", "216 cubes of 1,000 voxels"),
    ("Reading a CT of 500 DICOM slices", "images", "read 500 DICOM slices"),
    (
        "k-means of 1.9 million voxels into 8 clusters",
        "centres",
        "k-means, 3 channels, 30 iterations from given centres, k=8",
    ),
    ("Cox regression of 5,000 patients on 30 features", "survival", "Cox, 5,000 x 30"),
]


def headline(title, suite, work):
    page = (OVERVIEW.with_suffix("") / f"{suite}.md").read_text("utf-8")
    row = re.search(rf"^\| {re.escape(work)} \|(.*)\|$", page, re.MULTILINE)
    if not row:
        raise LookupError(f"{suite}.md has no row {work!r}. Name its successor in benchmarks/headlines.py.")
    ours, peer, _target, _met, answers = row[1].split("|")
    return f"| [{title}](benchmarks/{suite}.md) |{ours}|{peer}|{answers}|\n"


def current_overview():
    """The overview's text, with the figures that the suites' pages now hold."""
    before, rest = OVERVIEW.read_text("utf-8").split(HEADER)
    after = re.sub(r"\A(\|.*\n)*", "", rest)
    return before + HEADER + "".join(headline(*row) for row in HEADLINES) + after


def write_overview():
    OVERVIEW.write_text(current_overview(), "utf-8")


if __name__ == "__main__":
    write_overview()

"""What the scripts that draw the manual's pictures share: the public data, and saving a picture small.

`python docs/draw/SCRIPT.py` draws all the pictures of a script, and `python docs/draw/SCRIPT.py NAME` one.
"""

import contextlib
import io
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image
from playwright.sync_api import sync_playwright

from voxlearn.report.plots import figure_bytes
from voxlearn.report.write import render
from voxlearn.runtime.results import Result

DOCS = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("VOXLEARN_DATA", DOCS.parents[1] / "shared" / "data")).resolve()
MAX_WIDTH = 1400
MAX_BYTES = 120_000
# Without these Chromium itself calls home.
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def save_picture(picture: Image.Image, name: str) -> None:
    """Write docs/pictures/`name`. A name in .png suits plots and tables, and one in .jpg suits scans."""
    picture = picture.convert("RGB")
    picture.thumbnail((MAX_WIDTH, picture.height), Image.Resampling.LANCZOS)
    path = DOCS / "pictures" / name
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".png":
        picture.quantize(256, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)
    else:
        picture.save(path, quality=80, subsampling=0, optimize=True)
    size = path.stat().st_size
    print(f"{path}: {picture.width} x {picture.height}, {size // 1000} kB")
    if size > MAX_BYTES:
        print(f"  This is over {MAX_BYTES // 1000} kB. Show less, or save it as .jpg.")


def save_figure(figure: Figure, name: str) -> None:
    """Save a Matplotlib figure. `voxlearn.report.plots.draw_figure` makes one in the reports' style."""
    save_picture(Image.open(io.BytesIO(figure_bytes(figure))), name)


def save_report(report: Result | Path | str, name: str, *parts: str, width: int = 900) -> None:
    """Save a screenshot of a result's report, or of a report's file, in a window `width` pixels wide.

    Each of `parts` is a Playwright selector, such as ".viewer", ".plot >> nth=1" or
    "section:has(h2:text('Classes'))". The picture is the box around the first match of each.
    """
    html = render(report) if isinstance(report, Result) else Path(report).read_text("utf-8")
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        page = browser.new_page(viewport={"width": width, "height": 1000}, device_scale_factor=1.25)
        page.set_content(html)
        boxes = [page.locator(part).first.bounding_box() for part in parts or ["body"]]
        margin = 6
        left = min(box["x"] for box in boxes) - margin
        top = min(box["y"] for box in boxes) - margin
        right = max(box["x"] + box["width"] for box in boxes) + margin
        bottom = max(box["y"] + box["height"] for box in boxes) + margin
        clip = {"x": left, "y": top, "width": right - left, "height": bottom - top}
        screenshot = page.screenshot(clip=clip, full_page=True)
    save_picture(Image.open(io.BytesIO(screenshot)), name)


def draw(*pictures: Callable[[], None]) -> None:
    """Call the functions that the command line names, or else all, each in an empty working folder."""
    known = {picture.__name__: picture for picture in pictures}
    for name in sys.argv[1:] or known:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            known[name]()

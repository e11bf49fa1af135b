"""Every kind of report in headless Chromium."""

import os
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

HOSTILE = "<script>alert(1)</script>"
REPORTS = {
    "segment": f"segment t1.nii.gz --mask brain.nii.gz -o a.nii --truth truth.nii.gz --names a b '{HOSTILE}'",
    "compare": "compare brain.nii.gz truth.nii.gz",
    "info": "info dicom",
    "supervoxels": "supervoxels t1.nii.gz -o a.nii --count 200",
    "denoise": "denoise t1.nii.gz -o a.nii",
    "anomalies": "anomalies t1.nii.gz --mask brain.nii.gz -o a.nii",
    "teach": "teach t1.nii.gz --labels scribbles.nii.gz -o a.vxl",
    "features": "features t1.nii.gz truth.nii.gz -o a.csv",
    "refine": "refine brain.nii.gz -o a.nii --split",
    "filter": "filter t1.nii.gz --filter log:sigma=3 -o a.nii",
    "register": "register t2.nii.gz t1.nii.gz -o a.nii",
    "atlases": "segment scan.nii.gz --atlases atlases.csv -o a.nii",
    "survival": "train cohort.csv --target months --event died --repeats 1 -o a.vxl",
    "cohort": "segment new.csv -o labels --method kmeans",
    "cluster": "cluster hostile.csv --label label --method hierarchical --clusters 3 -o a.csv",
    "embed": "embed hostile.csv --label label -o a.csv",
    "evaluate": f"evaluate hostile.csv --target label --score EF(LV) --positive '{HOSTILE}'",
    "train": f"train hostile.csv --target label --positive '{HOSTILE}' --model logistic -o a.vxl",
}
# Without these Chromium itself calls home.
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.mark.parametrize("name", REPORTS)
def test_a_report_is_whole_quiet_and_legible(browser, workplace, command, name):
    sick = pd.read_excel("clinical.xlsx", engine="calamine")["diagnosis"].isin(["DCM", "RV"])
    table = pd.read_csv("features.csv").assign(label=sick.map({True: HOSTILE, False: "other"}))
    table.to_csv("hostile.csv", index=False)
    outcome = command(*shlex.split(REPORTS[name]), "--report", "report.html")
    assert outcome.status == 0, outcome.err

    page = browser.new_page()
    complaints, fetched = [], []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda complaint: complaints.append(complaint))
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(address := Path("report.html").absolute().as_uri())

    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.locator("script").count() == 1
    assert str(workplace) not in page.content()
    if HOSTILE in REPORTS[name]:
        assert HOSTILE in page.inner_text("body")
    for plane in page.locator(".plane:has(.slider)").all():
        plane.locator(".slider").press("Home")
        assert plane.locator(".slice").first.is_visible()
        plane.locator(".slider").press("End")
        assert plane.locator(".slice").last.is_visible()
        assert plane.locator(".slice:visible").count() == 1

    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.set_viewport_size({"width": 718, "height": 1040})  # A4 within its margins
    page.emulate_media(media="print")
    assert page.evaluate("document.documentElement.scrollWidth") <= 718
    assert page.locator("input:visible").count() == 0
    cut_off = "[...document.querySelectorAll('.table')].filter(f => f.scrollWidth > f.clientWidth + 1).length"
    assert page.evaluate(cut_off) == 0
    assert complaints == []
    assert [url for url in fetched if not url.startswith("data:")] == [address]
    page.close()

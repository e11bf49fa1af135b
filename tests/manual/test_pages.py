"""The manual says what is so: its `sh` and `python` blocks run, and its links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]


def each(pages):
    return pytest.mark.parametrize("page", sorted(pages), ids=lambda page: str(page.relative_to(ROOT)))


def has_examples(page):
    return re.search(r"^```(sh|python)$", page.read_text("utf-8"), re.MULTILINE)


@each(page for page in PAGES if has_examples(page) and page.parent.name != "tutorials")
def test_examples_run(page, workplace, follow):
    follow(page)


@each(PAGES)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for file, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def test_the_leading_benchmarks_are_those_of_the_suites():
    current = runpy.run_path(str(ROOT / "benchmarks" / "headlines.py"))["current_overview"]()
    assert (ROOT / "docs" / "benchmarks.md").read_text("utf-8") == current, (
        "run python -m benchmarks.headlines"
    )

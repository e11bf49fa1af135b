"""Time voxlearn beside its peers, check that the answers agree, and print the tables."""

import argparse
import importlib
import os
import pkgutil
import platform
import sys
from pathlib import Path

from benchmarks import headlines, suites
from voxlearn.runtime.threads import thread_count

PAGES = Path(__file__).parents[1] / "docs" / "benchmarks"
HEADER = "| work | voxlearn | peer | target | met | answers |\n|---|---|---|---|---|---|"


def machine():
    info = Path("/proc/cpuinfo")
    names = [line for line in info.read_text().splitlines() if "model name" in line] if info.exists() else []
    processor = names[0].partition(": ")[2] if names else platform.processor()
    return f"{thread_count()} cores of {processor}, Python {platform.python_version()}"


def run_suite(name, only):
    """Print the suite's rows as they come, and return its page."""
    suite = importlib.import_module(f"benchmarks.suites.{name}")
    title, _, method = suite.__doc__.strip().partition("\n")
    lines = [HEADER]
    print(f"\n{title}\n\n{HEADER}")
    for case_name, case in list(vars(suite).items()):
        if case_name.startswith("case_") and only in case_name:
            for row in case():
                cells = [
                    row.work,
                    row.ours,
                    row.peer,
                    row.target,
                    "yes" if row.met else "**no**",
                    row.answers,
                ]
                lines.append(f"| {' | '.join(cells)} |")
                print(lines[-1], flush=True)
    origin = f"Written by `python -m benchmarks {name} --write` on {machine()}."
    return "\n\n".join([f"# {title.rstrip('.')}", "\n".join(lines), method.strip(), origin]) + "\n"


def main():
    names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", default=names, help=f"any of {', '.join(names)}; by default all")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--only", default="", metavar="WORD", help="run the cases whose names hold this word")
    choice.add_argument("--write", action="store_true", help="rewrite the pages in docs/benchmarks")
    options = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # commands are timed with bytecode, as installed
    for name in options.suites:
        page = run_suite(name, options.only)
        if options.write:
            PAGES.mkdir(exist_ok=True)
            (PAGES / f"{name}.md").write_text(page, "utf-8")
    if options.write:
        headlines.write_overview()


if __name__ == "__main__":
    sys.exit(main())

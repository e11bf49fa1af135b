"""Set up an environment beside this file, and run a task in it. Needs Python 3.11 or later.

python3 bootstrap.py demo [OPTIONS]
python3 bootstrap.py test [PYTEST OPTIONS]
python3 bootstrap.py docs [SPHINX OPTIONS]      the manual as a site, in build/site
python3 bootstrap.py oldest [PYTEST OPTIONS]    the tests on the oldest supported versions, with Python 3.11
"""

import os
import subprocess
import sys
import venv
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent


class Task(NamedTuple):
    folder: str
    pins: str
    requirements: str
    command: str


TASKS = {
    "demo": Task(".venv", "constraints.txt", "-e .", "voxlearn demo"),
    "test": Task(
        ".venv",
        "constraints.txt",
        "-e .[itk,dask,parquet,napari] --group test --group lint",
        "pytest -n auto",
    ),
    "docs": Task(
        ".venv",
        "constraints.txt",
        "-e . --group docs",
        "sphinx --fail-on-warning --fresh-env --conf-dir docs --doctree-dir build/doctrees . build/site",
    ),
    "oldest": Task(".venv-oldest", "constraints-oldest.txt", "-e .[itk] --group test", "pytest -n auto"),
}


def install(task: Task) -> Path:
    """Install the task's requirements, and return its Python."""
    python = ROOT / task.folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        venv.create(ROOT / task.folder, with_pip=True)
    # The pinned versions are those for Python 3.11. Some have no wheels for later ones.
    pins = ["-c", task.pins] if sys.version_info[:2] == (3, 11) else []
    subprocess.run([python, "-m", "pip", "install", "--quiet", *pins, "uv"], cwd=ROOT, check=True)
    installer = [python, "-m", "uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", python]
    subprocess.run([*installer, *pins, *task.requirements.split()], cwd=ROOT, check=True)
    return python


def main(name: str = "", *options: str) -> int | str:
    if name not in TASKS or sys.version_info < (3, 11):
        return __doc__
    if name == "oldest" and sys.version_info[:2] != (3, 11):
        return "The oldest versions are pinned for Python 3.11. Run this with that Python."
    task = TASKS[name]
    print(f"Installing into {task.folder} ...", file=sys.stderr)
    command = [install(task), "-m", *task.command.split(), *options]
    return subprocess.run(command, cwd=None if name == "demo" else ROOT).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

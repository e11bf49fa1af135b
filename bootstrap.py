"""Set up .venv beside this file, then run the demo or the tests in it. Needs only Python 3.11 or later.

python3 bootstrap.py demo [OPTIONS]
python3 bootstrap.py test [PYTEST OPTIONS]
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PYTHON = ROOT / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
TASKS = {
    "demo": (["-e", ".[demo]"], ["voxlearn", "demo"]),
    "test": (["-e", ".[demo,itk,dask]", "--group", "test", "--group", "lint"], ["pytest", "-n", "auto"]),
}


def install(requirements: list[str]) -> None:
    if not PYTHON.exists():
        venv.create(ROOT / ".venv", with_pip=True)
    # The pinned versions are those for Python 3.11. Some have no wheels for later ones.
    pins = ["-c", "constraints.txt"] if sys.version_info[:2] == (3, 11) else []
    subprocess.run([PYTHON, "-m", "pip", "install", "--quiet", *pins, "uv"], cwd=ROOT, check=True)
    installer = [PYTHON, "-m", "uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", PYTHON]
    subprocess.run([*installer, *pins, *requirements], cwd=ROOT, check=True)


def main(task: str = "", *options: str) -> int | str:
    if task not in TASKS or sys.version_info < (3, 11):
        return __doc__
    requirements, module = TASKS[task]
    print("Installing into .venv ...", file=sys.stderr)
    install(requirements)
    return subprocess.run([PYTHON, "-m", *module, *options], cwd=ROOT if task == "test" else None).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

"""The `voxlearn` command: finds the subcommand, runs it, and turns mistakes into short messages."""

import ast
import gc
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from cyclopts import App, CycloptsError, Parameter

from voxlearn.runtime.errors import VoxlearnError

_INTERRUPTED = 130


def launch() -> NoReturn:
    """Be the whole process."""
    # Imports make many lasting objects. Searching them for garbage, on the way and at exit, takes 0.15 s.
    gc.set_threshold(200_000)
    status = main()
    if status == _INTERRUPTED:
        os._exit(status)  # a normal exit would wait for other threads to finish their tasks
    gc.freeze()
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status: 1 if some cases failed, 2 for a mistake by the user."""
    try:
        return _app()(arguments, exit_on_error=False, result_action="return_value") or 0
    except CycloptsError:
        return 2
    except VoxlearnError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return _INTERRUPTED


def _app() -> App:
    app = App(
        name="voxlearn",
        help="Classical machine learning for medical images.",
        version=_version,
        suppress_keyboard_interrupt=False,
        default_parameter=Parameter(negative=(), consume_multiple=True),
    )
    for file in sorted(Path(__file__).with_name("commands").glob("[!_]*.py")):
        # Read, not imported: `voxlearn --help` should not wait for NumPy.
        functions = {
            node.name: node for node in ast.parse(file.read_bytes()).body if isinstance(node, ast.FunctionDef)
        }
        description = ast.get_docstring(functions[file.stem])
        app.command(f"voxlearn.cli.commands.{file.stem}:{file.stem}", name=file.stem, help=description)
    return app


def _version() -> str:
    from importlib.metadata import version

    return version("voxlearn")

"""The `voxlearn` command: finds the subcommand, runs it, and turns mistakes into short messages."""

import ast
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from cyclopts import App, CycloptsError, Group, Parameter

from voxlearn.cli.flags import with_flags
from voxlearn.runtime.errors import MethodFailedError, VoxlearnError

_COMMANDS = {
    "Try it": ["demo"],
    "Files": ["info", "convert", "cases"],
    "Images": ["segment", "teach", "supervoxels", "anomalies", "denoise", "compare", "features"],
    "Tables and case lists": ["cluster", "embed", "train", "predict", "evaluate"],
}
"""By heading of `--help`. Each is the function of that name in the file of that name in `commands/`."""

_INTERRUPTED = 130


def launch() -> NoReturn:
    """Run `main` as the program, with the settings that belong to a whole process."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that `kill` too leaves no temporary file
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name may not fit the terminal's encoding, and a failed write must show before the exit.
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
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
    except BrokenPipeError:  # whoever read the output, such as `head`, has had enough
        return _INTERRUPTED
    except (VoxlearnError, OSError) as error:
        print(f"Error: {with_flags(str(error))}", file=sys.stderr)
        return 1 if isinstance(error, MethodFailedError) else 2
    except UnicodeEncodeError as error:
        print(f"Error: {error.object[:200]!a} is not valid UTF-8. Rename that file.", file=sys.stderr)
        return 2
    except MemoryError:
        print("Error: Out of memory. Use a smaller input or mask, or a larger machine.", file=sys.stderr)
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
    app["--help"].group = app["--version"].group = "Options"
    for heading, names in _COMMANDS.items():
        group = Group.create_ordered(heading)
        for place, name in enumerate(names):
            function = f"voxlearn.cli.commands.{name}:{name}"
            app.command(function, name=name, help=_docstring(name), group=group, sort_key=place)
    return app


def _docstring(command: str) -> str | None:
    """Read, not imported: `voxlearn --help` should not wait for NumPy."""
    module = ast.parse((Path(__file__).with_name("commands") / f"{command}.py").read_bytes())
    functions = {node.name: node for node in module.body if isinstance(node, ast.FunctionDef)}
    return ast.get_docstring(functions[command])


def _version() -> str:
    from importlib.metadata import version

    return version("voxlearn")

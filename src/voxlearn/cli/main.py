"""The `voxlearn` command: finds the subcommand, runs it, and turns mistakes into short messages."""

import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from cyclopts import App, CycloptsError, Group, Parameter

from voxlearn.cli import file_commands, region_commands, table_commands
from voxlearn.cli.flags import with_flags
from voxlearn.cli.job_commands import anomalies, job_command, warp
from voxlearn.runtime.errors import MethodFailedError, VoxlearnError

COMMANDS = {
    "Try it": [file_commands.demo, file_commands.example],
    "Files": [file_commands.info, file_commands.convert, file_commands.cases],
    "Images": [
        job_command(
            "register",
            "Lay one image over another: rigidly, by an affine or by a deformation.",
            "t1.nii.gz flair.nii.gz -o moved.nii.gz --transform t1_to_flair.tfm --report fit.html",
            first=["kind", "transform", "mask", "jacobian"],
        ),
        warp,
        job_command(
            "segment",
            "Divide a head into fluid, grey and white matter, or any scan into classes.",
            "head.nii.gz -o labels.nii.gz --report report.html",
            first=["mask", "brain_mask", "atlas", "method", "model", "atlases", "classes", "truth"],
        ),
        region_commands.teach,
        job_command(
            "refine",
            "Tidy a label image, part objects that touch, and count them.",
            "labels.png --keep 2 --split -o nuclei.png --table nuclei.csv",
            first=["keep", "drop_border", "fill_holes", "min_size", "largest", "grow", "split", "table"],
        ),
        job_command(
            "supervoxels",
            "Cut an image into small connected regions that follow its edges (SLIC).",
            "t1.nii.gz -o supervoxels.nii.gz --count 2000 --mean flat.nii.gz",
            first=["mask", "count", "compactness", "mean", "table"],
        ),
        anomalies,
        job_command(
            "denoise",
            "Reduce an image's noise and keep its edges (non-local means).",
            "t1.nii.gz -o clean.nii.gz --report noise.html",
            first=["mask", "sigma", "noise"],
        ),
        job_command(
            "filter",
            "Compute an image's response to one of IBSI's filters, such as a wavelet or LoG.",
            "ct.nii.gz --filter log:sigma=3 -o response.nii.gz",
            first=["filter"],
            job="filter_image",
        ),
        job_command(
            "compare",
            "Score labels or a probability map against the truth: overlap, volumes, distances and AUC.",
            "labels.nii.gz truth.nii.gz --report agreement.html",
            first=["mask", "objects", "overlap", "pairing", "columns"],
        ),
        region_commands.features,
    ],
    "Tables and case lists": [
        table_commands.cluster,
        table_commands.embed,
        table_commands.train,
        table_commands.predict,
        table_commands.evaluate,
    ],
}
"""By heading of `--help`."""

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
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        app = build_app(arguments[:2], explain_all="--help-all" in arguments)
        return app(arguments, exit_on_error=False, result_action="return_value") or 0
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


def build_app(called: Sequence[str], *, explain_all: bool) -> App:
    """Only a command that is `called` gets its options, so that the others' jobs are not imported."""
    app = App(
        name="voxlearn",
        help="Classical machine learning for medical images.",
        version=_version,
        suppress_keyboard_interrupt=False,
        default_parameter=Parameter(negative=(), consume_multiple=True),
    )
    app["--help"].group = app["--version"].group = "Options"
    for heading, commands in COMMANDS.items():
        group = Group.create_ordered(heading)
        for place, command in enumerate(commands):
            subcommand = App(
                name=command.name,
                help=command.description,
                help_flags=["--help", "-h", "--help-all"],
                group=group,
                sort_key=place,
            )
            if command.name in called:
                call, subcommand.help_epilogue = command.for_cyclopts(explain_all=explain_all)
                subcommand.default(call)
            app.command(subcommand)
    return app


def _version() -> str:
    from importlib.metadata import version

    return version("voxlearn")

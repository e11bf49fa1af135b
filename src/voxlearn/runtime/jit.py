"""The one JIT decorator.

Kernels are serial and release the GIL; `runtime.threads` spreads them over cores. Each is compiled on
first use and cached where Numba caches: under `NUMBA_CACHE_DIR`, beside the source, or in the user's
cache folder. Where none of those can be written it is compiled in memory.
"""

import hashlib
import pickle
import re
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, overload

import numba
from filelock import FileLock

Function = TypeVar("Function", bound=Callable[..., Any])

_SOURCE_ROOT = Path(__file__).parents[2]
_PACKAGE_IMPORT = re.compile(rb"^from (voxlearn[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_compiling = threading.RLock()


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(*, fastmath: bool | set[str] = False, inline: bool = False) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, *, fastmath: bool | set[str] = False, inline: bool = False) -> Any:
    """Compile a function with Numba.

    `fastmath` lets LLVM reorder sums and assume finite values, which reductions need to vectorise.
    `inline` is for small helpers that are called inside other kernels' loops.
    """
    if function is None:
        return partial(kernel, fastmath=fastmath, inline=inline)
    if numba.config.DISABLE_JIT:
        return function
    dispatcher = numba.njit(
        function,
        nogil=True,
        error_model="numpy",
        fastmath=fastmath,
        forceinline=inline,
        no_cfunc_wrapper=True,
    )
    if not inline:
        # Numba names a kernel's cache files after it, and watches no source file but the kernel's own.
        function.__qualname__ += "_" + _digest_with_imports(Path(function.__code__.co_filename))
        with suppress(RuntimeError):  # Numba's word for "no folder is writable"
            dispatcher.enable_caching()
    dispatcher.compile = partial(_compile_alone, dispatcher, dispatcher.compile)
    return dispatcher


def _compile_alone(dispatcher: Any, compile_for: Callable[[Any], Any], signature: Any) -> Any:
    """Load or compile under a lock: two processes would else store different types under one name.

    Every kernel takes `_compiling` before Numba's own lock, so that threads cannot deadlock on the two.
    """
    with _compiling, ExitStack() as locks:
        if folder := dispatcher.stats.cache_path:
            path = Path(folder, f"{dispatcher.__module__}.{dispatcher.__name__}.lock")
            with suppress(OSError):
                locks.enter_context(FileLock(path, is_singleton=True))
        try:
            return compile_for(signature)
        except (EOFError, pickle.UnpicklingError):
            dispatcher.recompile()  # this empties the damaged cache
        except OSError:
            pass  # the disk is full, but the kernel is in memory by now
        return compile_for(signature)


@cache
def _digest_with_imports(path: Path) -> str:
    """Hash a source file and every file of this package that it can reach by imports."""
    sources: dict[Path, bytes] = {}
    waiting = [path]
    while waiting:
        file = waiting.pop()
        if file in sources or not file.is_file():
            continue
        sources[file] = file.read_bytes()
        for module, names in _PACKAGE_IMPORT.findall(sources[file]):
            origin = _SOURCE_ROOT.joinpath(*module.decode().split("."))
            waiting.append(origin.with_suffix(".py"))
            if origin.is_dir():
                waiting += [origin / f"{name}.py" for name in re.findall(r"\w+", names.decode())]
    return hashlib.sha256(b"".join(sources.values())).hexdigest()[:16]

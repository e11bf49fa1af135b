"""The one JIT decorator.

Kernels are serial and release the GIL; `runtime.threads` spreads them over cores. Each is compiled on
first use and cached where Numba caches: under `NUMBA_CACHE_DIR`, beside the source, or in the user's
cache folder. Where none of those can be written it is compiled in memory.
"""

import hashlib
import pickle
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, overload

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

_UNUSABLE = (OSError, EOFError, pickle.UnpicklingError)  # a full disk or damaged cache only costs time
_SOURCE_ROOT = Path(__file__).parents[2]
_PACKAGE_IMPORT = re.compile(rb"^from (voxlearn[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(*, fastmath: bool | set[str] = False, inline: bool = False) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, *, fastmath: bool | set[str] = False, inline: bool = False) -> Any:
    """Compile a function with Numba.

    `fastmath` lets LLVM reorder sums and assume finite values, which reductions need to vectorise.
    `inline` is for small helpers that are called inside other kernels' loops.
    """

    def compile_on_first_use(function: Function) -> Function:
        dispatcher = numba.njit(
            nogil=True, error_model="numpy", fastmath=fastmath, forceinline=inline, no_cfunc_wrapper=True
        )(function)
        if not inline:
            with suppress(RuntimeError):  # Numba's word for "no folder is writable"
                dispatcher._cache = _KernelCache(function)
        return dispatcher

    return compile_on_first_use(function) if function else compile_on_first_use


class _KernelCache(FunctionCache):
    """Numba's cache, which alone would stay stale when a helper or constant in another file changes."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # In the files' names, because Numba unpickles an index, old classes and all, before it reads a stamp.
        digest = _digest_with_imports(Path(function.__code__.co_filename))
        self._cache_file = IndexDataCacheFile(self.cache_path, f"{self._impl.filename_base}-{digest}", digest)

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        # Numba would first import all that compiling needs, SciPy included: a fifth of a second.
        rtsys.initialize(target_context)
        try:
            return self._load_overload(signature, target_context)
        except _UNUSABLE:
            with suppress(OSError):
                self.flush()  # or a damaged index would never be replaced
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(*_UNUSABLE):
            super().save_overload(signature, compiled)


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

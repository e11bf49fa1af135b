"""Refusing a file that is too large or damaged. Sizes are checked before anything is allocated."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from voxlearn.runtime.errors import FileFormatError, LimitError, VoxlearnError
from voxlearn.runtime.memory import require_memory
from voxlearn.runtime.messages import file_name

MOST_VALUES = 8_000_000_000
MOST_BYTES = 32_000_000_000
GZIP_MAGIC = b"\x1f\x8b"
_BEST_DEFLATE_RATIO = 1032
_UNSUPPORTED = re.compile("(not |un)(supported|available|implemented)|requires the", re.IGNORECASE)


def check_size(path: Path, shape: Sequence[int], item_size: int) -> None:
    """Refuse an image that is empty, past the limits, or too large for the free memory."""
    lengths = "x".join(map(str, shape))
    if min(shape, default=0) < 1:
        raise FileFormatError(f"{path.name} is damaged: its header gives it the shape {lengths or 0}.")
    count = math.prod(map(int, shape))
    if count > MOST_VALUES or count * item_size > MOST_BYTES:
        raise LimitError(
            f"{path.name} claims {lengths} voxels ({count * item_size / 1e9:,.0f} GB); the limits are "
            f"{MOST_VALUES / 1e9:.0f} billion values and {MOST_BYTES / 1e9:.0f} GB. Is its header damaged?"
        )
    require_memory(count * item_size, purpose=f"Reading {path.name}", instead="Crop it or free memory.")


def check_length(path: Path, needed: int, *, deflated: bool = False) -> None:
    """Refuse a file that is too short to hold `needed` bytes."""
    length = path.stat().st_size
    if needed > length * (_BEST_DEFLATE_RATIO if deflated else 1):
        raise FileFormatError(
            f"{path.name} is cut short: its {length:,} bytes cannot hold the {needed:,} that its header "
            "claims."
        )


@contextmanager
def naming_damage(path: Path) -> Iterator[None]:
    """Turn the many ways in which libraries fail on a bad file into one line that names it."""
    file_name(path)
    try:
        yield
    except VoxlearnError:
        raise
    except MemoryError as error:
        raise LimitError(f"{path.name} does not fit in the memory that this process may use.") from error
    except EOFError as error:
        raise FileFormatError(f"{path.name} is cut short. Copy or download it again.") from error
    except (PermissionError, FileNotFoundError) as error:
        name = Path(error.filename or path).name
        raise FileFormatError(f"Cannot read {name}: {error.strerror}.") from error
    except Exception as error:
        cause = " ".join(str(error).replace(str(path), path.name).split())[:200] or type(error).__name__
        if isinstance(error, NotImplementedError | ImportError) or _UNSUPPORTED.search(cause):
            raise FileFormatError(f"{path.name} is stored in a way that is not supported: {cause}") from error
        raise FileFormatError(f"{path.name} is damaged or not what its name says: {cause}") from error

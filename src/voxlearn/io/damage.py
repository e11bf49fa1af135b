"""One line for a damaged file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from voxlearn.runtime.errors import FileFormatError, LimitError, VoxlearnError


@contextmanager
def naming_damage(path: Path) -> Iterator[None]:
    """Turn the many ways in which libraries fail on a bad file into one line that names it."""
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
        raise FileFormatError(f"{path.name} is damaged or not what its name says: {cause}") from error

"""Which part of a file is wanted, and the messages that ask when that is not clear."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from voxlearn.images.image import Image
from voxlearn.io.suv import Calibration
from voxlearn.runtime.errors import FileFormatError, GeometryError, InputError

_MOST_LISTED = 40


class ChoiceError(FileFormatError):
    """A file holds several images, and none was chosen."""

    keyword: str
    options: Sequence["Option"]

    @classmethod
    def of(cls, message: str, keyword: str, options: Sequence["Option"]) -> Self:
        error = cls(message)
        error.keyword, error.options = keyword, options
        return error

    def choices(self) -> dict[str, str]:
        """For each option, a value of `keyword` that chooses it and no other, with its line."""
        found = {}
        for index, option in enumerate(self.options):
            own = (key for key in option.keys if _matches(self.options, key) == [index])
            found[next(own, option.keys[0])] = option.line
        return found


@dataclass(frozen=True)
class Option:
    """A series or region to choose from: its line in the list, and the names that choose it."""

    line: str
    keys: Sequence[str]


@dataclass(frozen=True)
class Request:
    """What a format's reader is asked for: the options of `Reading`, and the file's part in the job."""

    series: str | int | None = None
    time: int | None = None
    roi: str | int | None = None
    like: Image | None = None
    """The scan that this mask or further channel belongs to."""
    labels: bool = False
    align: bool = False
    ignore_frame: bool = False
    calibration: Calibration = Calibration()
    is_further: bool = False
    """This is not the job's first image, so `series` and `time` apply only if it has several."""

    def check_frame(self, name: str, frame_of_reference: str | None) -> None:
        """Refuse a file whose coordinates belong to another DICOM frame of reference than its scan's."""
        if self.like is None or self.ignore_frame:
            return
        if len({frame_of_reference, self.like.space.frame_of_reference} - {None}) > 1:
            raise GeometryError(
                f"{name} and {self.like.name} have different DICOM frames of reference, so their positions "
                "cannot be compared.\nRegister them first; or, if they are known to agree, add "
                "`ignore_frame=True`."
            )

    def pick_series(self, path: Path, options: Sequence[Option], what: str = "series") -> int:
        """The index of the wanted series. A scan's `series` is not forced on a companion that has one."""
        if len(options) == 1 and (self.series is None or self._may_lack_choice):
            return 0
        return _pick(path, options, self.series, what, "series")

    def pick_region(self, path: Path, names: Mapping[int, str]) -> int:
        """The number of the wanted region, which is asked for by name or by number."""
        if len(names) == 1 and self.roi is None:
            return min(names)
        return list(names)[_pick(path, region_options(names), self.roi, "regions", "roi")]

    def pick_time(self, path: Path, count: int, what: str = "time points") -> int:
        """The index of the wanted time point among `count`."""
        if count == 1 and (not self.time or self._may_lack_choice):
            return 0
        if self.time is None:
            raise FileFormatError(
                f"{path.name} holds {count} {what}. Choose one with `time=` 0 to {count - 1}."
            )
        if not 0 <= self.time < count:
            raise InputError(f"`time=` must be from 0 to {count - 1} for {path.name}; got {self.time}.")
        return self.time

    @property
    def _may_lack_choice(self) -> bool:
        return self.is_further or self.like is not None


def region_options(names: Mapping[int, str]) -> list[Option]:
    return [Option(f"{number}: {name}", (name, str(number))) for number, name in names.items()]


def _pick(path: Path, options: Sequence[Option], wanted: str | int | None, what: str, keyword: str) -> int:
    fact = f"holds {len(options)} {what}"
    if wanted is not None:
        found = _matches(options, str(wanted).strip())
        if len(found) == 1:
            return found[0]
        fact = f"holds {len(found) or 'no'} {what} called {str(wanted)!r}"
    lines = [f"  {option.line}" for option in options[:_MOST_LISTED]]
    if len(options) > _MOST_LISTED:
        lines.append(f"  and {len(options) - _MOST_LISTED:,} more")
    message = "\n".join([f"{path.name} {fact}. Choose one of these with `{keyword}=`:", *lines])
    if wanted is not None:
        raise FileFormatError(message)
    raise ChoiceError.of(message, keyword, options)


def _matches(options: Sequence[Option], wanted: str) -> list[int]:
    """The options that match best. An exact match beats one that ignores case; an earlier key, a later."""
    for spell in (str, str.casefold):
        for keys in zip(*(option.keys for option in options), strict=True):
            if found := [index for index, key in enumerate(keys) if spell(key) == spell(wanted)]:
                return found
    return []

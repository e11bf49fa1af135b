"""The unit of each channel, as a feature table or a model remembers it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from voxlearn.images.image import Provenance
from voxlearn.images.units import SUV
from voxlearn.io.reading import Reading
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.formatting import listed
from voxlearn.runtime.messages import private_name, warn


@dataclass(frozen=True)
class ChannelUnits:
    """The defaults describe what the first release wrote: no units, and PET as it was stored."""

    names: Mapping[str, str | None] = field(default_factory=dict)
    """By channel; None where the unit is unknown."""
    stored_pet: bool = True
    """Some PET was left in another unit than SUV."""
    converted: bool = False
    """Some PET was converted to SUV."""

    @classmethod
    def of(cls, channels: Mapping[str, Provenance]) -> Self:
        return cls(
            {name: channel.unit for name, channel in channels.items()},
            any(
                channel.modality == "PT" and channel.unit not in (None, SUV) for channel in channels.values()
            ),
            any(channel.converted_from for channel in channels.values()),
        )

    @classmethod
    def of_cohort(cls, cases: Mapping[str, Self]) -> Self:
        """What the cases have in common. A channel that comes in two units is refused."""
        names = {}
        for channel in dict.fromkeys(name for units in cases.values() for name in units.names):
            examples = {units.names[channel]: case for case, units in cases.items() if channel in units.names}
            known = [unit for unit in examples if unit]
            if len(known) > 1:
                found = listed([f"{unit} in {private_name(examples[unit])}" for unit in known], 4, str)
                raise InputError(
                    f"The scans are in different units, so their features cannot be compared: {found}. "
                    "Check the list, and for PET leave `stored_unit=` out, so that all are read as SUV."
                )
            if known == [SUV] and None in examples:
                warn(f"Some scans, such as {private_name(examples[None])}, state no unit. Others are in SUV.")
            names[channel] = next(iter(known), None)
        every = cases.values()
        return cls(names, any(units.stored_pet for units in every), any(units.converted for units in every))

    @property
    def recorded(self) -> bool:
        return bool(self.names)

    def reading(self, given: Reading) -> Reading:
        """The reading that gives new scans these units."""
        if self.stored_pet or SUV in self.names.values():
            return replace(given, stored_unit=self.stored_pet)
        return given

    def require(self, found: Self, source: str) -> None:
        """Refuse scans, or features of scans, in other units than these that a model learnt from."""
        if found.converted and not self.recorded:
            raise InputError(
                f"{source} was converted to SUV, but the model learnt from PET as it was stored. "
                "Give the original files, read them with `stored_unit=True`, or make the model again."
            )
        if self.converted and not found.recorded:
            raise InputError(
                f"{source} was measured on PET as it was stored, but the model learnt from SUV. "
                "Measure it again, or give the case list."
            )
        for channel, unit in self.names.items():
            if unit and found.names.get(channel) not in (None, unit):
                raise InputError(
                    f"{source} is in {found.names[channel]}, but the model learnt from {unit}. "
                    "Give scans of the same kind, with their channels in the same order."
                )

    def describe(self) -> str:
        """Such as "SUV" or "HU (ct), SUV (pet)"; nothing if no unit is known."""
        known = [(name, unit) for name, unit in self.names.items() if unit]
        if known and len(self.names) == 1:
            return known[0][1]
        return ", ".join(f"{unit} ({name})" for name, unit in known)

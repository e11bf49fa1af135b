"""PET as the standardised uptake value by body weight: activity x weight / dose left at the time of the scan.

A PET that lacks a fact keeps its stored unit and carries the reason, so that it can be seen but not measured.
"""

from dataclasses import dataclass, fields, replace

from voxlearn.images.image import Image, Provenance
from voxlearn.images.units import ACTIVITY, SUV
from voxlearn.runtime.checks import check_amount

# Wide enough for a mouse, and for an antibody labelled with zirconium-89.
_PLAUSIBLE = {
    "weight_kg": ("PatientWeight", 0.01, 400),
    "height_cm": ("PatientSize", 30, 250),
    "dose_mbq": ("RadionuclideTotalDose", 0.1, 10_000),
    "half_life_min": ("RadionuclideHalfLife", 0.5, 500_000),
}
_LEAST_MBQ_PER_KG = 0.05  # a seventh of the lowest doses of total-body scanners
_MOST_MBQ_PER_KG, _MOST_MBQ_FOR_A_MOUSE = 100, 50
MOST_HALF_LIVES = 5  # after which 3% of the dose is left
_LONGEST_FOR_ANY_TRACER = 15  # minutes: rubidium-82 is imaged after more half-lives than that
_EARLIEST = -5  # minutes: a dynamic scan starts just before the injection


class NoSuvError(Exception):
    """A fact is missing or absurd. The text names it, and how to give it."""


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """How PET values are converted to SUV.

    Parameters
    ----------
    stored_unit
        Leave PET in the unit that it was stored in, such as Bq/ml, and do not convert it to SUV.
    weight_kg
        For SUV: the patient's weight, in place of the file's.
    height_cm
        For PET that was stored as SUV by lean mass or body surface: the patient's height.
    dose_mbq
        For SUV: the injected activity, in place of the file's.
    uptake_min
        For SUV: the minutes from the injection to the start of the scan, in place of the file's times.
    half_life_min
        For SUV: the tracer's half-life, in place of the file's. That of fluorine-18 is 109.77.
    """

    stored_unit: bool = False
    weight_kg: float | None = None
    height_cm: float | None = None
    dose_mbq: float | None = None
    uptake_min: float | None = None
    half_life_min: float | None = None

    def __post_init__(self) -> None:
        for name in SUV_FACTS:
            if (value := getattr(self, name)) is not None:
                check_amount(name, value)

    def fact(self, name: str, stated: float | None = None) -> float:
        """The option called `name`, or else what the file states in the same unit; if it is plausible."""
        field, low, high = _PLAUSIBLE[name]
        value = stated if getattr(self, name) is None else getattr(self, name)
        if value is None:
            raise NoSuvError(f"its {field} is missing. Give `{name}=`")
        if not low <= value <= high:
            raise NoSuvError(f"its {field} is absurd, as {name} would be {value:g}. Give `{name}=`")
        return float(value)

    def grams_per_becquerel(self, weight_kg: float | None = None, dose_mbq: float | None = None) -> float:
        """The factor to SUV from Bq/ml at the time of the injection."""
        weight, dose = self.fact("weight_kg", weight_kg), self.fact("dose_mbq", dose_mbq)
        if not _LEAST_MBQ_PER_KG * weight <= dose <= _MOST_MBQ_PER_KG * weight + _MOST_MBQ_FOR_A_MOUSE:
            raise NoSuvError(
                f"a RadionuclideTotalDose of {dose:g} MBq is absurd for a PatientWeight of {weight:g} kg. "
                "Give `dose_mbq=` or `weight_kg=`"
            )
        return weight * 1e3 / (dose * 1e6)

    def awaits_suv(self, provenance: Provenance) -> bool:
        """Whether this is a PET in another known unit, which no reader has yet tried to convert."""
        is_other_unit = provenance.modality == "PT" and provenance.unit not in (None, SUV)
        return is_other_unit and not (self.stored_unit or provenance.suv_problem)


SUV_FACTS = tuple(field.name for field in fields(Calibration) if field.name != "stored_unit")
"""The options that the columns of a case list can give."""


def decay_since_injection(minutes: float, half_life: float) -> float:
    """By what factor the dose has fallen."""
    if not _EARLIEST <= minutes <= max(MOST_HALF_LIVES * half_life, _LONGEST_FOR_ANY_TRACER):
        raise NoSuvError(
            f"its RadiopharmaceuticalStartTime is absurd, as the scan would start {minutes:.0f} minutes "
            "after the injection. Give `uptake_min=`"
        )
    return float(2 ** (minutes / half_life))


def suv_from_options(image: Image, given: Calibration) -> Image:
    """Convert a PET from a format that has no fields for the dose, such as NIfTI."""
    try:
        if image.provenance.unit != ACTIVITY:
            raise NoSuvError("only its DICOM files can say how to convert it. Give those")
        factor = given.grams_per_becquerel()
        if given.uptake_min is None:
            raise NoSuvError("its RadiopharmaceuticalStartTime is missing. Give `uptake_min=`")
        factor *= decay_since_injection(given.uptake_min, given.fact("half_life_min"))
    except NoSuvError as error:
        return image.with_data(image.data, replace(image.provenance, suv_problem=str(error)))
    provenance = replace(image.provenance, unit=SUV, converted_from=ACTIVITY, padding=None)
    return image.with_data(image.data * factor, provenance)

"""The factors that take a DICOM PET's frames to body-weight SUV.

The rules are those of QIBA's vendor-neutral pseudo-code for SUV (2018), and of the manual of the digital
reference objects by Vacha, Hofheinz, Braune, Löck and Zwanenburg (2026).
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom.valuerep import DA, DT, TM

from voxlearn.images.units import ACTIVITY, SUV
from voxlearn.io.dicom.frames import Frame, Header, number_in, value_of
from voxlearn.io.suv import MOST_HALF_LIVES, Calibration, NoSuvError, decay_since_injection

_PHILIPS_TO_SUV, _PHILIPS_TO_ACTIVITY = 0x70531000, 0x70531009
_GE_SCAN_START = 0x0009100D
_DOSES_IN_MBQ = (20, 10_000)  # as enhanced PET states them. A smaller number may be in mCi.
_NO_DATE = date.min
_DAY = 24 * 60  # minutes


def suv_factors(frames: Sequence[Frame], unit: str | None, earliest: Header, given: Calibration) -> Any:
    """One factor, or one for each frame, for values in `unit`. `earliest` is the file acquired first."""
    header = frames[0].header
    if unit and unit.startswith(SUV):
        return _from_other_suv(header, unit, given)
    if lacks_attenuation_correction(header):
        raise NoSuvError(
            "its CorrectedImage says that attenuation was not corrected. Give a series where it was"
        )
    if unit == ACTIVITY:
        return _from_activity(frames, earliest, given)
    if unit == "counts":
        to_suv, to_activity = (_per_frame(frames, tag) for tag in (_PHILIPS_TO_SUV, _PHILIPS_TO_ACTIVITY))
        if to_suv.all():
            return to_suv * _philips_correction(frames, earliest, given)
        if to_activity.all():
            return to_activity * _from_activity(frames, earliest, given)
    raise NoSuvError(f"its Units ({unit or 'missing'}) are not calibrated. Export it in Bq/ml")


def lacks_attenuation_correction(header: Header) -> bool:
    """Scanners export such a series beside the corrected one."""
    return "ATTN" not in (header["CorrectedImage"] or "ATTN") or header["AttenuationCorrected"] == "NO"


def earliest_acquisition(headers: Sequence[Header]) -> Header:
    """The file of the first bed position or time frame."""
    return min(headers, key=lambda header: _acquired(header) or datetime.max)


def _from_activity(frames: Sequence[Frame], earliest: Header, given: Calibration) -> Any:
    header = frames[0].header
    tracer = (header["RadiopharmaceuticalInformationSequence"] or [pydicom.Dataset()])[0]
    dose = _amount(tracer, "RadionuclideTotalDose")
    if dose and not _DOSES_IN_MBQ[0] <= dose <= _DOSES_IN_MBQ[1]:
        dose /= 1e6
    factor = given.grams_per_becquerel(_amount(header.dataset, "PatientWeight"), dose)
    correction = header["DecayCorrection"] or {"YES": "START", "NO": "NONE"}.get(header["DecayCorrected"])
    if correction == "ADMIN":
        return factor
    if correction not in ("START", "NONE"):
        raise NoSuvError(f"its DecayCorrection is {correction or 'missing'}. Export it again")

    half_life = given.fact("half_life_min", _amount(tracer, "RadionuclideHalfLife", 1 / 60))
    uptake = given.uptake_min
    if uptake is None:
        start = _acquired(earliest) if correction == "NONE" else _corrected_to(earliest, half_life)
        uptake = _minutes_between(_injected(tracer, header), start, half_life)
    factor *= decay_since_injection(uptake, half_life)
    if correction == "START":
        return factor
    delays = [
        _minutes_between(_acquired(earliest), _acquired(frame.header), half_life)
        + _mean_decay_time(frame.header, half_life)
        for frame in frames
    ]
    return factor * 2 ** (np.array(delays) / half_life)


def _philips_correction(frames: Sequence[Frame], earliest: Header, given: Calibration) -> Any:
    """Philips' factor holds the scanner's weight, dose and time, which are exchanged for any given ones."""
    try:
        stated = _from_activity(frames, earliest, Calibration())
    except NoSuvError:  # they were removed, and the factor stands alone
        return 1.0
    return _from_activity(frames, earliest, given) / stated


def _from_other_suv(header: Header, unit: str, given: Calibration) -> float:
    """Body weight over what the scanner divided by in its place."""
    weight = given.fact("weight_kg", _amount(header.dataset, "PatientWeight"))
    height = given.fact("height_cm", _amount(header.dataset, "PatientSize", 100))
    if unit == "SUVbsa":
        surface = 71.84 * weight**0.425 * height**0.725  # Du Bois, in cm²
        return float(1000 * weight / surface)
    ratio, bmi = (weight / height) ** 2, weight / (height / 100) ** 2
    of_men_and_women = {
        "SUVlbm": (1.1 * weight - 120 * ratio, 1.07 * weight - 148 * ratio),
        "SUVlbmjames128": (1.1 * weight - 128 * ratio, 1.07 * weight - 148 * ratio),
        "SUVlbmjanma": (9270 * weight / (6680 + 216 * bmi), 9270 * weight / (8780 + 244 * bmi)),
        "SUVibw": (48 + 1.06 * (height - 152), 45.5 + 0.91 * (height - 152)),
    }
    if unit not in of_men_and_women:
        raise NoSuvError(f"its SUVType ({unit}) is unknown. Export it in Bq/ml")
    male, female = of_men_and_women[unit]
    mass = {"M": male, "F": female, "O": (male + female) / 2}.get(header["PatientSex"], 0)
    if mass <= 0:
        raise NoSuvError("its PatientSex is missing, or its PatientSize absurd. Export it in Bq/ml")
    return weight / mass


def _corrected_to(header: Header, half_life: float) -> datetime | None:
    """The start of the scan. The series' time is that, unless the series was made later from another."""
    if stated := _stamp(header, header["DecayCorrectionDateTime"]):
        return stated
    series, acquired = _moment(header["SeriesDate"], header["SeriesTime"]), _acquired(header)
    if series and (not acquired or _minutes_between(series, acquired, half_life) >= 0):
        return series
    is_ge = str(header["Manufacturer"]).upper().startswith("GE")
    if is_ge and (stated := _stamp(header, value_of(header.dataset, _GE_SCAN_START))):
        return stated
    # A frame's reference time counts from the start: to its mean activity, or for GE to its beginning.
    offset = _amount(header.dataset, "FrameReferenceTime", 1 / 60_000) or 0
    if offset and not is_ge:
        offset -= _mean_decay_time(header, half_life)
    return acquired and acquired - timedelta(minutes=offset)


def _mean_decay_time(header: Header, half_life: float) -> float:
    """The minutes into a frame at which the activity equals its mean over the frame."""
    duration, rate = _amount(header.dataset, "ActualFrameDuration", 1 / 60_000), math.log(2) / half_life
    if not duration or duration < 0:
        raise NoSuvError("its ActualFrameDuration is missing. Export it again")
    return math.log(rate * duration / -math.expm1(-rate * duration)) / rate


def _injected(tracer: pydicom.Dataset, header: Header) -> datetime:
    moment = _stamp(header, value_of(tracer, "RadiopharmaceuticalStartDateTime"))
    moment = moment or _moment(None, value_of(tracer, "RadiopharmaceuticalStartTime"))
    if not moment:
        raise NoSuvError("its RadiopharmaceuticalStartTime is missing. Give `uptake_min=`")
    return moment


def _acquired(header: Header) -> datetime | None:
    return _moment(header["AcquisitionDate"] or header["SeriesDate"], header["AcquisitionTime"])


def _minutes_between(first: datetime | None, second: datetime | None, half_life: float) -> float:
    """Anonymisers shift some dates and not others, so dates count only for a tracer that lasts for days."""
    if not (first and second):
        raise NoSuvError("its SeriesTime or AcquisitionTime is missing. Give `uptake_min=`")
    minutes = (second - first) / timedelta(minutes=1)
    if MOST_HALF_LIVES * half_life < _DAY / 2:
        return (minutes + _DAY / 2) % _DAY - _DAY / 2
    if _NO_DATE in (first.date(), second.date()):
        raise NoSuvError("its RadiopharmaceuticalStartDateTime or SeriesDate is missing. Give `uptake_min=`")
    return minutes


def _moment(day: Any, time: Any) -> datetime | None:
    with suppress(ValueError, TypeError):
        return datetime.combine(DA(day) or _NO_DATE, TM(str(time).replace(":", "").strip()))
    return None


def _stamp(header: Header, stated: Any) -> datetime | None:
    """A date with its time, on the clock of the file's other times."""
    text = (stated.decode("latin-1") if isinstance(stated, bytes) else str(stated or "")).strip(" \0")
    if not text[: len("YYYYMMDDHHMM")].isdigit() or len(text) < len("YYYYMMDDHHMM"):
        return None
    with suppress(ValueError):
        moment: datetime = DT(text)
        moment = datetime.combine(moment.date(), moment.timetz())
        if moment.tzinfo and (zone := header["TimezoneOffsetFromUTC"]):
            moment = moment.astimezone(datetime.strptime(zone, "%z").tzinfo)
        return moment.replace(tzinfo=None)
    return None


def _amount(dataset: pydicom.Dataset, keyword: str, scale: float = 1) -> float | None:
    """Anonymisers write 0 for what they remove."""
    return scale * number_in(value_of(dataset, keyword)) or None


def _per_frame(frames: Sequence[Frame], tag: int) -> NDArray[np.float64]:
    return np.array([number_in(frame.value(None, tag)) for frame in frames])

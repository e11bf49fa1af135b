"""Units of length and of an image's values, as files spell them."""

SUV = "SUV"
"""The standardised uptake value by body weight, in g/ml."""
ACTIVITY = "Bq/ml"

_MILLIMETRES = {
    **dict.fromkeys(["µm", "μm", "um", "\\u00b5m", "\ufffdm", "micron", "micrometer"], 1e-3),
    **{"pm": 1e-9, "å": 1e-7, "nm": 1e-6, "mm": 1, "cm": 10, "m": 1e3, "meter": 1e3},
    **{"picometer": 1e-9, "angstrom": 1e-7, "nanometer": 1e-6, "millimeter": 1, "centimeter": 10},
}
_VALUE_UNITS = {
    **dict.fromkeys(["gml", "g/ml", "suv", "suvbw", "{suvbw}g/ml", "g/ml{suvbw}"], SUV),
    **dict.fromkeys(["", "1", "us", "none", "no units", "gray value", "arbitrary", "a.u."], None),
    **{"bqml": ACTIVITY, "bq/ml": ACTIVITY, "cnts": "counts", "{counts}": "counts", "cm2ml": "SUVbsa"},
    **{"hu": "HU", "[hnsf'u]": "HU", "gy": "Gy"},
}


def millimetres(unit: object) -> float | None:
    """The length of one `unit`; None for pixels, inches of paper, and anything else unknown."""
    return _MILLIMETRES.get(str(unit).lower().removesuffix("s").replace("metre", "meter"))


def value_unit(stated: object) -> str | None:
    """One spelling for the unit that DICOM, BIDS or ImageJ states; None if it says that there is none.

    >>> value_unit("BQML"), value_unit("Bq/mL"), value_unit("Gray Value")
    ('Bq/ml', 'Bq/ml', None)
    """
    text = str(stated or "").strip()
    return _VALUE_UNITS.get(text.lower(), text)


def dicom_unit(units: str | None, suv_type: str | None) -> str | None:
    """The unit of a PET. DICOM has one word for SUV by weight, by lean mass and by ideal weight."""
    if units == "GML" and suv_type and suv_type != "BW":
        return SUV + suv_type.lower()
    return value_unit(units)

"""Units of length, as microscopy files spell them."""

_MILLIMETRES = {
    **dict.fromkeys(["µm", "μm", "um", "\\u00b5m", "micron", "microns", "micrometer"], 1e-3),
    **{"pm": 1e-9, "å": 1e-7, "nm": 1e-6, "mm": 1, "cm": 10, "m": 1e3, "meter": 1e3},
    **{"picometer": 1e-9, "angstrom": 1e-7, "nanometer": 1e-6, "millimeter": 1, "centimeter": 10},
}


def millimetres(unit: object) -> float | None:
    """The length of one `unit`; None for pixels, inches of paper, and anything else unknown."""
    return _MILLIMETRES.get(str(unit).lower())

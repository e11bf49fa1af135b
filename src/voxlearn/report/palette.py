"""The one palette: a class keeps its colour in every plot."""

import colorsys

# Okabe and Ito's colour-blind-safe set, then three of Paul Tol's.
_SAFE = (
    "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9",
    "#d55e00", "#f0e442", "#332288", "#999933", "#882255",
)  # fmt: skip
INK = "#1d2733"
GREY = "#9aa4ae"
"""For noise, the outside and reference lines."""


def colour(index: int) -> str:
    """The colour of class `index`, counted from 0. Noise, -1, is grey."""
    if index < len(_SAFE):
        return _SAFE[index] if index >= 0 else GREY
    golden_turn = index * 0.381966 % 1
    red, green, blue = colorsys.hls_to_rgb(golden_turn, 0.35 + 0.15 * (index % 3), 0.6)
    return f"#{round(255 * red):02x}{round(255 * green):02x}{round(255 * blue):02x}"

"""Each algorithm, once: arrays in, arrays out."""

"""Simulated data: the demo's head, and the studies that the tutorials work on."""

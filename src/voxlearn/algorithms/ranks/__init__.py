"""Rank statistics and counts."""

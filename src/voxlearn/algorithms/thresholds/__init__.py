"""Thresholds on one channel."""

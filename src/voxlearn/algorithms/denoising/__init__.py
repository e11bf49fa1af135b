"""Denoising by non-local means."""

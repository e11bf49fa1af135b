"""Rigid, affine and deformable registration of volumes and pictures."""

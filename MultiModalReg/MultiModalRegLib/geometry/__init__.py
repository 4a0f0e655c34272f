"""Volumes, their grids, and matrices of motion."""

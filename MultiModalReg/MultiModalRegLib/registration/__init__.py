"""Pairwise registration: options, search, refinement and verdict."""

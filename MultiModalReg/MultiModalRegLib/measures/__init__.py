"""Similarity measures over the kernels."""

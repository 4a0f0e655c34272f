"""Experiments on the engine: similarity landscapes and capture range."""

"""Experiments on the engine, and phantoms with known answers to run them on."""

"""Manifests of many jobs, and their execution."""

"""How well a transform aligns two scans, and how far to trust it."""

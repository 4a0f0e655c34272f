"""DICOM, image, transform and point files, as plain arrays. Each format's library loads on first use."""

from .volumes import list_series, read_volume, write_volume

__all__ = ["list_series", "read_volume", "write_volume"]

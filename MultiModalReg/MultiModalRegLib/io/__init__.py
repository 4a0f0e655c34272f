"""DICOM, image and transform files, as plain arrays. Each format's library loads on first use."""

from .volumes import check_dicom_source, list_series, read_volume, write_volume

__all__ = ["check_dicom_source", "list_series", "read_volume", "write_volume"]

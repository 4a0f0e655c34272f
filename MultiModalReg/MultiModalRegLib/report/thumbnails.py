"""A result at a glance, for a batch's summary."""

from collections.abc import Sequence

from PIL import Image

from .page import data_uri

PIXELS = 144


def thumbnail(planes: Sequence[Image.Image]) -> str:
    """Square pictures side by side and small, as a data URI."""
    strip = Image.new("RGB", (PIXELS * len(planes), PIXELS))
    for index, plane in enumerate(planes):
        strip.paste(plane.resize((PIXELS, PIXELS), Image.Resampling.LANCZOS), (index * PIXELS, 0))
    return data_uri(strip, quality=75)

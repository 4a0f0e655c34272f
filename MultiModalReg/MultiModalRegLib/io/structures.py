"""Reading structures, whatever their format."""

from pathlib import Path

from ..errors import InputError
from ..geometry.structures import Structures
from . import itk_images
from .files import FilePath, existing, reading
from .segmentation_files import structures_in
from .volumes import is_image_file, read_input


def read_structures(path: FilePath) -> Structures:
    """Read a DICOM RT Structure Set or Segmentation, a segmentation that Slicer saved, or any label map.

    A folder or an archive stands for the one structure set or segmentation in it.
    """
    source = existing(path)
    if not is_image_file(source):
        from .dicom import structure_objects

        if entries := structure_objects.find(source):
            return structure_objects.read_one(source, entries)
        if source.is_dir():
            message = f"{source} holds no RTSTRUCT and no SEG. Give such a file, a .seg.nrrd file or a label map."
            raise InputError(message, path=source, public="It holds no structures.")
    layers = itk_images.read_layers(source) if itk_images.is_segmentation(source) else [read_input(source)]
    if layers[0].kind != "labels" and not itk_images.is_segmentation(source):
        message = f"{source} is a scan or a dose, which has no structures. Give an RTSTRUCT, a SEG or a label map."
        raise InputError(message, path=source, public="It holds no structures.")
    with reading(source, ValueError, OverflowError):
        return structures_in(layers)


def holds_structures(path: Path) -> bool:
    """Whether ``path`` holds structures and nothing else, in a form that one label map may not be able to keep."""
    if is_image_file(path):
        return itk_images.is_segmentation(path, layered=True)
    from .dicom import structure_objects

    return bool(structure_objects.find(path, alone=True))

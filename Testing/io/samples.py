"""Small sound files of every format that is read, written by other libraries than ours where there is one."""

import gzip
import json
import shutil
import struct
from pathlib import Path

import nibabel
import numpy as np
import SimpleITK as sitk
from PIL import Image
from scipy.io import netcdf_file
from scipy.spatial.transform import Rotation
from Testing.io import scanner
from Testing.io.outside_readers import FLIP
from Testing.io.scanner import noise, save, series, tags

from MultiModalRegLib.geometry.matrices import affine

SPACING = np.array([0.8, 1.25, 3])
TURN = Rotation.from_rotvec((0.2, -0.3, 0.4)).as_matrix()
OBLIQUE = affine(TURN * SPACING, (10, -20, 30))
IMAGEJ = "ImageJ=1.54\nimages=6\nslices=6\nunit=mm\nspacing=3\n"
OME = (
    '<?xml version="1.0" encoding="UTF-8"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06"><Image>'
    '<Pixels SizeX="10" SizeY="8" SizeZ="6" SizeC="1" SizeT="1" PhysicalSizeX="800" PhysicalSizeY="1250" '
    'PhysicalSizeYUnit="\N{MICRO SIGN}m" PhysicalSizeZ="3" PhysicalSizeZUnit="mm"/></Image></OME>'
)


def by_nibabel(kind, path, matrix=OBLIQUE):
    kind(noise().T, matrix).to_filename(path)
    return path


def by_itk(path, compressed=False, signs=FLIP):
    image = sitk.GetImageFromArray(noise())
    image.SetSpacing(SPACING.tolist())
    image.SetDirection((signs[:, None] * TURN).ravel().tolist())
    image.SetOrigin((signs * OBLIQUE[:3, 3]).tolist())
    sitk.WriteImage(image, path, compressed)
    return path


def two_forms(path, qform, sform, codes, voxels=None):
    image = nibabel.Nifti1Image((noise() if voxels is None else voxels).T, None)
    image.header.set_qform(qform, codes[0])
    image.header.set_sform(sform, codes[1])
    image.to_filename(path)
    return path


def minc1(path, order=(2, 1, 0)):
    """``order`` names the axes of the stored array by their place in (i, j, k)."""
    names = [f"{'xyz'[axis]}space" for axis in order]
    with netcdf_file(path, "w") as file:
        for name, axis in zip(names, order, strict=True):
            file.createDimension(name, noise().T.shape[axis])
            variable = file.createVariable(name, "i", ())
            variable.spacing, variable.direction_cosines = "regular__", TURN[:, axis]
            variable.step, variable.start = SPACING[axis], (TURN.T @ OBLIQUE[:3, 3])[axis]
        image = file.createVariable("image", "h", names)
        image[:] = 2 * noise().T.transpose(order)
        image.signtype, image.valid_range = "signed__", np.array([0.0, 4000.0])
        for name, value in (("image-min", 0), ("image-max", 2000)):
            file.createVariable(name, "d", names[:1])[:] = value
    return path


def tiff(path, description=IMAGEJ, voxels=None, **options):
    first, *rest = map(Image.fromarray, noise().astype(np.uint16) if voxels is None else voxels)
    resolution = {"x_resolution": 1 / SPACING[0], "y_resolution": 1 / SPACING[1], "resolution_unit": 1}
    first.save(path, save_all=True, append_images=rest, tiffinfo={270: description.encode()}, **resolution, **options)
    return path


def gzipped(path):
    packed = path.with_name(f"{path.name}.gz")
    packed.write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()
    return packed


def archive(folder, kind, slices=None):
    save(series(noise()) if slices is None else slices, folder / "export/DICOM")
    (folder / "export/README.TXT").write_text("Hello" * 200, "ascii")
    path = Path(shutil.make_archive(str(folder / "export"), kind, folder / "export"))
    shutil.rmtree(folder / "export")
    return path


def region(size_cm, **values):
    units = {"PhysicalUnitsXDirection": 3, "PhysicalUnitsYDirection": 3}
    return tags(
        **{"RegionSpatialFormat": 1, "PhysicalDeltaX": size_cm[0], "PhysicalDeltaY": size_cm[1], **units, **values}
    )


def ultrasound(*regions, **values):
    return scanner.image(noise(), Modality="US", NumberOfFrames=6, SequenceOfUltrasoundRegions=list(regions), **values)


def united_imaging(slices, across, down):
    """Classic slices as one picture of tiles."""
    first = slices[0]
    tiles = np.zeros((down * across, first.Rows, first.Columns), np.int16)
    tiles[: len(slices)] = [piece.pixel_array for piece in slices]
    picture = np.block([list(row) for row in tiles.reshape(down, across, *tiles.shape[1:])])
    shared = {name: first.get(name) for name in ("SeriesInstanceUID", "ImageOrientationPatient", "PixelSpacing")}
    dataset = scanner.image(picture, Modality="MR", ImageType=["ORIGINAL", "PRIMARY", "M", "VFRAME"], **shared)
    places = [tags(ImagePositionPatient=piece.ImagePositionPatient) for piece in slices]
    dataset.private_block(0x0065, "Image Private Header", create=True).add_new(0x51, "SQ", places)
    return dataset


def dicom_file(dataset, folder):
    return save([dataset], folder) / "IM0"


def written(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def undo(path):
    grid = struct.pack("<3I3f", 4, 3, 2, 1, 1, 2)
    return written(path, b"UNDO" + struct.pack("<I", 3) + 2 * grid + bytes(range(48)))


def markups(path):
    points = [{"label": f"F-{n}", "position": [n, 2.5, -3], "positionStatus": "defined"} for n in range(3)]
    markup = {"type": "Fiducial", "coordinateSystem": "LPS", "coordinateUnits": "mm", "controlPoints": points}
    return written(path, json.dumps({"markups": [markup | {"measurements": [{"value": 1}]}]}))

"""Writes structure sets, segmentations and doses as other programs would, with pydicom alone."""

from itertools import product

import numpy as np
import pydicom
from pydicom import FileMetaDataset
from pydicom import uid as uids
from pydicom.pixels import pack_bits
from scipy.spatial.transform import Rotation
from Testing.io import scanner
from Testing.io.scanner import numbers, tags

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.matrices import about, map_points

FLIP = np.array([-1, -1, 1])
AXIAL = np.eye(3)
OBLIQUE = Rotation.from_rotvec((0.3, -0.2, 0.4)).as_matrix()
RIGID = mmr.LinearTransform(about((0, 0, 30), Rotation.from_rotvec((0.12, -0.09, 0.2)).as_matrix(), (2.3, -1.6, 1.9)))
# What highdicom demands of a scan that it refers to.
STUDY = {
    **dict.fromkeys(("PatientBirthDate", "PatientSex", "AccessionNumber", "ReferringPhysicianName")),
    **{"StudyID": "1", "StudyDate": "20200101", "StudyTime": "1200", "SliceThickness": 2},
}


def scan(folder, shape=(30, 64, 64), spacing=(1, 1, 2), axes=AXIAL, positions=None, **values):
    """A CT series that is centred on the LPS point (0, 0, 30), as a volume."""
    if positions is None:
        first = (0, 0, 30) - (np.array(shape[::-1]) // 2 * spacing) @ axes
        positions = first + np.outer(np.arange(shape[0]) * spacing[2], axes[2])
    slices = scanner.series(np.zeros(shape, np.int16), positions, axes, spacing[:2], **STUDY | values)
    return mmr.read_volume(scanner.save(slices, folder))


def centres(grid):
    """The LPS of a grid's voxels."""
    return map_points(grid.ijk_to_ras, np.moveaxis(np.indices(grid.array.shape)[::-1], 0, -1)) * FLIP


def circle(radius, z, centre=(0, 0), count=60):
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return np.column_stack([centre[0] + radius * np.cos(angles), centre[1] + radius * np.sin(angles), 0 * angles + z])


def square(low, high, z):
    """Around the centres of the 1 mm pixels from ``low`` up to, but without, ``high``."""
    return np.array([(low, low, z), (high, low, z), (high, high, z), (low, high, z)]) - (0.5, 0.5, 0)


def ball(radius, centre=(0, 0, 30), step=2):
    heights = [z for z in np.arange(-1000, 1000, step) if abs(z - centre[2]) < radius]
    return [circle(np.sqrt(radius**2 - (z - centre[2]) ** 2), z, centre) for z in heights]


def saved(dataset, path, syntax=uids.ImplicitVRLittleEndian):
    dataset.file_meta = FileMetaDataset(tags(TransferSyntaxUID=syntax))
    dataset.save_as(path, enforce_file_format=True)
    return path


def structure_set(rois, frame="", **values):
    """``rois`` maps names to LPS contours. Each is closed, or is a pair of its geometric type and its points."""
    dataset = tags(SOPClassUID=uids.RTStructureSetStorage, SOPInstanceUID=uids.generate_uid(), Modality="RTSTRUCT")
    dataset.update(tags(StructureSetROISequence=[], ROIContourSequence=[], RTROIObservationsSequence=[], **values))
    for number, (name, contours) in enumerate(rois.items(), 1):
        dataset.StructureSetROISequence.append(
            tags(ROINumber=number, ROIName=name, ReferencedFrameOfReferenceUID=frame)
        )
        drawing = tags(ReferencedROINumber=number, ROIDisplayColor=[250, number % 256, 30])
        typed = [each if isinstance(each, tuple) else ("CLOSED_PLANAR", each) for each in contours]
        if typed:
            drawing.ContourSequence = [
                tags(ContourGeometricType=kind, NumberOfContourPoints=len(points), ContourData=numbers(points))
                for kind, points in typed
            ]
        dataset.ROIContourSequence.insert(0, drawing)  # The order of the sequences need not agree.
        dataset.RTROIObservationsSequence.append(
            tags(ObservationNumber=number, ReferencedROINumber=number, RTROIInterpretedType="ORGAN")
        )
    return dataset


def segmentation(frames, positions, owners, kind="BINARY", **measures):
    """Frames of 1 mm pixels at LPS positions, each of the segment that ``owners`` gives."""
    frames = np.array(frames, np.uint8)
    bits = 1 if kind == "BINARY" else 8
    dataset = scanner.image(frames, SOPClassUID=uids.SegmentationStorage, Modality="SEG", NumberOfFrames=len(frames))
    dataset.update(tags(SegmentationType=kind, BitsAllocated=bits, BitsStored=bits, HighBit=bits - 1))
    dataset.add_new("PixelData", "OB", pack_bits(frames) if bits == 1 else frames.tobytes())
    dataset.SegmentSequence = [tags(SegmentNumber=n, SegmentLabel=f"Part {n}") for n in sorted(set(owners))]
    dataset.SharedFunctionalGroupsSequence = [
        tags(
            PixelMeasuresSequence=[tags(PixelSpacing=[1, 1], **measures)],
            PlaneOrientationSequence=[tags(ImageOrientationPatient=numbers(AXIAL[:2]))],
        )
    ]
    dataset.PerFrameFunctionalGroupsSequence = [
        tags(
            PlanePositionSequence=[tags(ImagePositionPatient=numbers(position))],
            SegmentIdentificationSequence=[tags(ReferencedSegmentNumber=owner)],
        )
        for position, owner in zip(positions, owners, strict=True)
    ]
    return dataset


def highdicom_segmentation(folder, pixels, names, kind="BINARY", order=None, **settings):
    """A SEG by highdicom for the series in ``folder``. ``pixels`` is a label map, or has a last axis of segments."""
    import highdicom
    from pydicom.sr.codedict import codes

    images = list(map(pydicom.dcmread, folder.iterdir()))
    images.sort(key=lambda image: order.index(image.SOPInstanceUID) if order else image.InstanceNumber)
    for image, keyword in product(images, STUDY):
        image.setdefault(keyword, STUDY[keyword])
    descriptions = [
        highdicom.seg.SegmentDescription(
            number,
            name,
            codes.SCT.AnatomicalStructure,
            codes.SCT.Liver,
            "MANUAL",
            display_color=highdicom.color.CIELabColor.from_rgb(200, 40 * number, 30),
        )
        for number, name in enumerate(names, 1)
    ]
    series = uids.generate_uid(), 2, uids.generate_uid(), 1, "Maker", "Model", "1", "1"
    dataset = highdicom.seg.Segmentation(images, pixels, kind, descriptions, *series, **settings)
    dataset.SpecificCharacterSet = "ISO_IR 192"
    return dataset


def gray_at(lps, peak=(3, -2, 31), width=15):
    return 60 * np.exp(-((lps - peak) ** 2).sum(axis=-1) / (2 * width**2))


def dose(first=(-30, -30, 4), offsets=range(0, 54, 2), axes=AXIAL, count=31, peak=(3, -2, 31), width=15, **values):
    """``gray_at`` as an RT Dose."""
    row, column = np.indices((count, count))
    plane = first + 2.0 * (column[..., None] * axes[0] + row[..., None] * axes[1])
    gray = np.array([gray_at(plane + offset * axes[2], peak, width) for offset in offsets])
    dataset = scanner.image(np.rint(gray * 1e6).astype("<u4"), SOPClassUID=uids.RTDoseStorage, Modality="RTDOSE")
    plan = tags(ReferencedSOPClassUID=uids.RTPlanStorage, ReferencedSOPInstanceUID="1.2.3")
    own = {
        **{"BitsAllocated": 32, "BitsStored": 32, "HighBit": 31, "NumberOfFrames": len(gray), "DoseGridScaling": 1e-6},
        **{"DoseUnits": "GY", "DoseType": "PHYSICAL", "DoseSummationType": "PLAN", "ReferencedRTPlanSequence": [plan]},
        **{"ImagePositionPatient": numbers(first), "ImageOrientationPatient": numbers(axes[:2])},
        **{"PixelSpacing": [2, 2], "GridFrameOffsetVector": numbers(list(offsets)), "SeriesInstanceUID": "1.2.4"},
    }
    dataset.update(tags(**own | values))
    return dataset


def dice(first, second):
    return 2 * np.count_nonzero(first & second) / (np.count_nonzero(first) + np.count_nonzero(second))

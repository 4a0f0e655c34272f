"""What a volume remembers of its DICOM series, so that new objects can refer to it and keep its units."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from pydicom import DataElement, Dataset, Sequence

from ...errors import InputError
from ...geometry.volume import Volume, checked_volume
from ..files import LPS_SIGNS
from .frames import Frame

# Tags that new objects take over, by subject. A star marks those that must be present even when they are empty.
KEPT_TAGS = {
    "study": """*PatientName *PatientID IssuerOfPatientID *PatientBirthDate *PatientSex PatientAge PatientSize
        PatientWeight PatientIdentityRemoved DeidentificationMethod DeidentificationMethodCodeSequence
        StudyInstanceUID *StudyDate *StudyTime *ReferringPhysicianName *StudyID *AccessionNumber StudyDescription
        TimezoneOffsetFromUTC""",
    "frame": "FrameOfReferenceUID *PositionReferenceIndicator",
    "image": """SeriesDate SeriesTime AcquisitionDate AcquisitionTime WindowCenter WindowWidth LossyImageCompression
        LossyImageCompressionRatio LossyImageCompressionMethod""",
    "CT": "*KVP *AcquisitionNumber ConvolutionKernel ContrastBolusAgent",
    "MR": """ScanningSequence SequenceVariant *ScanOptions *MRAcquisitionType *RepetitionTime *EchoTime *EchoTrainLength
        InversionTime TriggerTime FlipAngle MagneticFieldStrength ImagedNucleus ContrastBolusAgent""",
    "PT": """Units SUVType CountsSource *CorrectedImage DecayCorrection DecayFactor *CollimatorType FrameReferenceTime
        *AcquisitionDate *AcquisitionTime *ActualFrameDuration *RadiopharmaceuticalInformationSequence
        *PatientOrientationCodeSequence *PatientGantryRelationshipCodeSequence ReconstructionMethod
        AttenuationCorrectionMethod ScatterCorrectionMethod""",
    "RTDOSE": """DoseUnits DoseType DoseSummationType ReferencedRTPlanSequence ReferencedTreatmentRecordSequence
        TissueHeterogeneityCorrection""",
    "other": "Modality SeriesInstanceUID SeriesNumber SeriesDescription PatientPosition RescaleType DoseUnits",
}
# Without these, viewers cannot turn Philips' counts, or GE's derived series, into SUV.
_PRIVATE_PET_TAGS = (
    (0x7053, "Philips PET Private Group", 0x00),
    (0x7053, "Philips PET Private Group", 0x09),
    (0x0009, "GEMS_PETD_01", 0x0D),
)
_KEYWORDS = sorted({keyword.lstrip("*") for keywords in KEPT_TAGS.values() for keyword in keywords.split()})


class Slice(NamedTuple):
    image: tuple[str, str, int]
    """Its class and instance UID, and its frame's number if the file has several."""
    position_ras: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Source:
    tags: Dataset
    """Those of the slice that was acquired first, as decay correction refers to its time."""
    images: dict[tuple[str, str], list[int]]
    """For each class and instance UID, the numbers of the frames used; empty if all are."""
    ijk_to_ras: np.ndarray
    slices: list[Slice]
    """As they were scanned, in the order of the volume's. Where they are uneven, they are not the volume's own."""

    @property
    def frame(self) -> str:
        """The UID of the frame of reference; empty when unknown."""
        return str(self.tags.get("FrameOfReferenceUID", ""))


def remember(frames: list[Frame], ijk_to_ras: np.ndarray) -> Source:
    first = min(frames, key=lambda frame: (str(frame.get("AcquisitionDate")), str(frame.get("AcquisitionTime"))))
    tags = Dataset()
    for keyword in _KEYWORDS:
        with suppress(Exception):  # A malformed remark is no reason to refuse a scan.
            if (value := first.get(keyword)) is not None:
                setattr(tags, keyword, detached(value))
    with suppress(Exception):  # Enhanced files give the time of each frame instead.
        if "AcquisitionTime" not in tags:
            moment = min(str(frame.get("FrameAcquisitionDateTime") or "") for frame in frames)
            if parts := re.match(r"(\d{8})(\d{6}(?:\.\d+)?)", moment):
                tags.AcquisitionDate, tags.AcquisitionTime = parts.groups()
    if len({frame.file.series_uid for frame in frames}) > 1:  # There is no one series for new objects to refer to.
        tags.pop("SeriesInstanceUID", None)
    for group, creator, offset in _PRIVATE_PET_TAGS if tags.get("Modality") == "PT" else ():
        with suppress(Exception):
            element = first.file.tags.private_block(group, creator)[offset]
            tags.private_block(group, creator, create=True).add_new(offset, element.VR, element.value)
    if first.slope != float(first.get("RescaleSlope") or 1):  # The window is for another scale than that of our voxels.
        tags.pop("WindowCenter", None)
        tags.pop("WindowWidth", None)
    with suppress(Exception):
        mapping = first.get("RealWorldValueMappingSequence")[0]
        scaling = (mapping.RealWorldValueSlope, mapping.RealWorldValueIntercept)
        if np.allclose(scaling, (first.slope, first.intercept), rtol=1e-4):  # Else it is not the unit of our voxels.
            tags.MeasurementUnitsCodeSequence = detached(mapping.MeasurementUnitsCodeSequence)

    numbers = defaultdict(list)
    for frame in frames:
        numbers[frame.file].append(frame.index + 1)
    uids = {file: (str(file.get("SOPClassUID") or ""), str(file.get("SOPInstanceUID") or "")) for file in numbers}
    images = {uids[file]: sorted(used) if len(used) < file.shape[0] else [] for file, used in numbers.items()}
    slices = [
        Slice((*uids[frame.file], frame.index + 1 if frame.file.shape[0] > 1 else 0), frame.position * LPS_SIGNS)
        for frame in frames
    ]
    return Source(tags, images, ijk_to_ras, slices)


def source_of(volume: Volume, role: str) -> Source:
    """The series that a volume was read from, if new objects can refer to it."""
    source = checked_volume(volume, f"{role} volume").source
    if not isinstance(source, Source):
        raise InputError(f"DICOM output refers to the original series, so read the {role} volume from DICOM.")
    if not np.allclose(source.ijk_to_ras, volume.ijk_to_ras, rtol=0, atol=1e-6):
        raise InputError(f"The {role} volume was moved or resampled after it was read. Give it as it was read.")
    needed = ("FrameOfReferenceUID", "StudyInstanceUID", "SeriesInstanceUID")
    missing = [keyword for keyword in needed if keyword not in source.tags]
    missing += [] if all(map(all, source.images)) else ["SOPClassUID or SOPInstanceUID"]
    missing += [] if volume.oriented else ["position or orientation"]
    if missing:
        raise InputError(f"The {role} series has no {missing[0]}, which DICOM output needs. Export it with that kept.")
    return source


def detached(value: Any) -> Any:
    """A sequence with its text decoded and without private tags, which may be large. Other values as they are."""
    if not isinstance(value, Sequence):
        return value
    items = [Dataset() for _ in value]
    for item, original in zip(items, value, strict=True):
        for element in original:
            if not element.is_private and element.keyword != "SpecificCharacterSet":
                item.add(DataElement(element.tag, element.VR, detached(element.value)))
    return items

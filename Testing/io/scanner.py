"""Writes DICOM series as a scanner would, without the library."""

import numpy as np
import pydicom
from pydicom import Dataset, FileMetaDataset
from pydicom import uid as uids

AXIAL = np.eye(3)
CLASSES = {
    "CT": uids.CTImageStorage,
    "MR": uids.MRImageStorage,
    "PT": uids.PositronEmissionTomographyImageStorage,
    "NM": uids.NuclearMedicineImageStorage,
}
PET = {"Modality": "PT", "Units": "BQML", "DecayCorrection": "START", "DecayFactor": 1.1, "PatientWeight": 70}


def tags(**values):
    dataset = Dataset()
    for keyword, value in values.items():
        setattr(dataset, keyword, value)
    return dataset


def numbers(values):
    return [f"{value:.9g}" for value in np.ravel(values)]


def noise(shape=(6, 8, 10), seed=0):
    return np.random.default_rng(seed).integers(0, 2000, shape).astype(np.int16)


def image(pixels, **values):
    dataset = tags(
        SOPClassUID=CLASSES.get(values.get("Modality", "CT"), uids.SecondaryCaptureImageStorage),
        SOPInstanceUID=uids.generate_uid(),
        Modality="CT",
        PatientID="P1",
        PatientName="Doe^Jo",
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        Rows=pixels.shape[-2],
        Columns=pixels.shape[-1],
        BitsAllocated=16,
        BitsStored=16,
        HighBit=15,
        PixelRepresentation=int(pixels.dtype.kind == "i"),
    )
    dataset.add_new("PixelData", "OW", pixels.tobytes())
    dataset.update(tags(**values))
    dataset.file_meta = FileMetaDataset(tags(TransferSyntaxUID=uids.ExplicitVRLittleEndian))
    return dataset


def series(voxels, positions=None, axes=AXIAL, spacing=(0.8, 1.25), **values):
    """One dataset for each slice. ``axes`` has the LPS directions of i and j as rows; ``spacing`` is along i and j."""
    if positions is None:
        positions = np.outer(np.arange(len(voxels)) * 2.0, axes[2]) + np.array([-10, 20, 30])
    shared = {
        "StudyInstanceUID": uids.generate_uid(),
        "SeriesInstanceUID": uids.generate_uid(),
        "FrameOfReferenceUID": uids.generate_uid(),
        "SeriesNumber": 1,
        "ImageOrientationPatient": numbers(axes[:2]),
        "PixelSpacing": numbers(spacing[::-1]),
        **values,
    }
    return [
        image(plane, InstanceNumber=k + 1, ImagePositionPatient=numbers(position), **shared)
        for k, (plane, position) in enumerate(zip(voxels, positions, strict=True))
    ]


def series_of(volume, **values):
    lps = np.diag([-1, -1, 1]) @ volume.ijk_to_ras[:3]
    positions = [lps @ (0, 0, k, 1) for k in range(len(volume.array))]
    axes = (lps[:, :3] / volume.spacing_mm).T
    return series(volume.array, positions, axes, volume.spacing_mm[:2], Modality=volume.modality, **values)


def enhanced(slices):
    """Classic slices as one enhanced multi-frame dataset."""
    first = slices[0]
    dataset = image(
        np.array([piece.pixel_array for piece in slices]),
        SOPClassUID=uids.EnhancedMRImageStorage,
        Modality="MR",
        NumberOfFrames=len(slices),
        StudyInstanceUID=first.StudyInstanceUID,
        SeriesInstanceUID=first.SeriesInstanceUID,
        FrameOfReferenceUID=first.FrameOfReferenceUID,
        SeriesNumber=1,
    )
    dataset.SharedFunctionalGroupsSequence = [
        tags(
            PixelMeasuresSequence=[tags(PixelSpacing=first.PixelSpacing)],
            PlaneOrientationSequence=[tags(ImageOrientationPatient=first.ImageOrientationPatient)],
        )
    ]
    dataset.PerFrameFunctionalGroupsSequence = [
        tags(
            PlanePositionSequence=[tags(ImagePositionPatient=piece.ImagePositionPatient)],
            PixelValueTransformationSequence=[tags(RescaleSlope=piece.get("RescaleSlope", 1), RescaleIntercept=0)],
            MREchoSequence=[tags(EffectiveEchoTime=float(piece.get("EchoTime", 5)))],
        )
        for piece in slices
    ]
    return dataset


def compressed(dataset, syntax, scratch):
    """With pydicom's encoders, or for the syntaxes that they lack, with SimpleITK's."""
    import SimpleITK as sitk

    if syntax in (uids.RLELossless, uids.JPEGLSLossless):
        dataset.compress(syntax, generate_instance_uid=False)
        return dataset
    writer = sitk.ImageFileWriter()
    writer.SetFileName(str(scratch / "encoded.dcm"))
    writer.SetUseCompression(True)
    writer.SetCompressor({uids.JPEGLosslessSV1: "JPEG", uids.JPEG2000Lossless: "JPEG2000"}[syntax])
    codes = []
    for plane in dataset.pixel_array.reshape(-1, dataset.Rows, dataset.Columns):
        writer.Execute(sitk.GetImageFromArray(plane))
        encoded = pydicom.dcmread(scratch / "encoded.dcm")
        assert encoded.file_meta.TransferSyntaxUID == syntax
        codes += pydicom.encaps.generate_frames(encoded.PixelData, number_of_frames=1)
    (scratch / "encoded.dcm").unlink()
    dataset.add_new("PixelData", "OB", pydicom.encaps.encapsulate(codes))
    dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


def transcode(path, syntax):
    compressed(pydicom.dcmread(path), syntax, path.parent).save_as(path)


def save(datasets, folder, prefix="IM"):
    folder.mkdir(parents=True, exist_ok=True)
    for n, dataset in enumerate(datasets):
        dataset.save_as(folder / f"{prefix}{n}", enforce_file_format=True)
    return folder

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from Testing.io.outside_readers import itk_ijk_to_ras
from Testing.radiotherapy import objects
from Testing.radiotherapy.objects import FLIP, OBLIQUE, RIGID, centres, gray_at

import MultiModalRegLib as mmr

FEET_FIRST = np.diag([-1, 1, -1])


@pytest.mark.parametrize(
    "values",
    [
        pytest.param({}, id="plain"),
        pytest.param({"first": (-30, -30, 56), "offsets": range(0, -54, -2)}, id="descending"),
        pytest.param({"offsets": [0, 1, 2, 8, 14, *range(16, 54, 2)]}, id="uneven"),
        pytest.param({"GridFrameOffsetVector": list(range(4, 58, 2))}, id="absolute"),
        pytest.param({"first": (30, -30, 56), "axes": FEET_FIRST}, id="feet first"),
        pytest.param(
            {"first": (30, -30, 56), "axes": FEET_FIRST, "GridFrameOffsetVector": list(range(56, 2, -2))},
            id="feet first, absolute",
        ),
        pytest.param({"first": (0, 0, 30) - 28 * OBLIQUE.sum(axis=0), "axes": OBLIQUE}, id="oblique"),
        pytest.param({"RescaleSlope": 1, "RescaleIntercept": 0}, id="with an idle rescale"),
    ],
)
def test_each_voxel_has_its_dose(tmp_path, values):
    dose = mmr.read_volume(objects.saved(objects.dose(**values), tmp_path / "dose.dcm"))
    assert dose.kind == "dose"
    assert dose.array.max() > 59
    assert np.abs(dose.array - gray_at(centres(dose))).max() < (0.6 if "offsets" in values else 1e-4)


def test_the_doses_of_one_series_are_not_mixed(tmp_path):
    for name, first in (("a", (-30, -30, 4)), ("b", (-30, -30, 5))):
        objects.saved(objects.dose(first), tmp_path / name)
    assert len(mmr.list_series(tmp_path)) == 2


@pytest.mark.parametrize("lean", [0, 0.3], ids=["upright", "tilted gantry"])
def test_a_carried_dose_is_an_rt_dose_on_the_other_series(tmp_path, lean):
    positions = [(-32, -32 + lean * (z - 30), z) for z in range(0, 60, 2)]
    ct = objects.scan(tmp_path / "ct", positions=positions, PatientID="Target")
    dose = mmr.read_volume(objects.saved(objects.dose(DoseType="EFFECTIVE"), tmp_path / "in.dcm"))
    mmr.write_dose(mmr.resample(dose, RIGID, ct), tmp_path / "out.dcm", fixed=ct, transform=RIGID)

    tags = pydicom.dcmread(tmp_path / "out.dcm")
    assert (tags.Modality, tags.PatientID, tags.FrameOfReferenceUID) == ("RTDOSE", "Target", ct.source.frame)
    assert (tags.DoseType, tags.SpatialTransformOfDose) == ("EFFECTIVE", "RIGID")
    assert tags.ReferencedRTPlanSequence[0].ReferencedSOPInstanceUID == "1.2.3"
    image = sitk.ReadImage(tmp_path / "out.dcm")
    read = mmr.Volume(tags.pixel_array * float(tags.DoseGridScaling), itk_ijk_to_ras(image))
    right = gray_at(RIGID(centres(read) * FLIP) * FLIP)
    assert read.array[right > 30].mean() == pytest.approx(right[right > 30].mean(), rel=0.01)
    assert np.abs(read.array - right)[right > 30].max() < 0.6
    assert read.array[0, 0, 0] == 0


def test_what_is_no_carried_dose_is_refused(tmp_path):
    ct = objects.scan(tmp_path / "ct", (4, 8, 8))
    dose = mmr.read_volume(objects.saved(objects.dose(), tmp_path / "in.dcm"))
    negative = mmr.Volume(ct.array - 1.0, ct.ijk_to_ras)
    for volume, cause in ((ct, "a scan, not a dose"), (dose, "still on its own grid"), (negative, "negative")):
        with pytest.raises(mmr.InputError, match=cause):
            mmr.write_dose(volume, tmp_path / "out.dcm", fixed=ct)

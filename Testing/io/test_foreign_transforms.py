"""Other programs' transforms, read and written, against SimpleITK, MRML, nitransforms and fslpy."""

import warnings
from itertools import product

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from fsl.data.image import Image
from fsl.transform import fnirt, nonlinear
from nitransforms.io.fsl import FSLLinearTransform
from Testing.compute import oracles
from Testing.compute.fixtures import centred, deformation, motion, texture
from Testing.io.outside_readers import FLIP, mapped_by_itk, mapped_by_mrml, save_mrml_transform
from Testing.scene import mrml

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.matrices import affine, map_points

POINTS = np.random.default_rng(0).uniform(-45, 45, (100, 3))
LINEAR = mmr.LinearTransform(motion(2, 5, 20) @ np.diag([1.1, 1, 0.9, 1]))
HANDS = list(product((1, -1), repeat=2))


def scan(path, hand, seed):
    """An oblique NIfTI file, right- or left-handed."""
    shape = (10 + seed, 12, 14)
    grid = motion(seed, 4, 25) @ centred(shape, (3.0 * hand, 3.5, 4.0 + seed))
    mmr.write_volume(mmr.Volume(texture(shape).astype(np.float32), grid), path)
    return mmr.read_volume(path)


@pytest.fixture(params=HANDS, ids=str)
def scans(request, tmp_path):
    fixed, moving = request.param
    return {"fixed": scan(tmp_path / "fixed.nii", fixed, 1), "moving": scan(tmp_path / "moving.nii", moving, 2)}


def centres(volume):
    return oracles.grid_points(volume.array.shape, volume.ijk_to_ras).reshape(-1, 3)[::7]


def apart_mm(ours, theirs):
    return np.linalg.norm(ours - theirs, axis=1).max()


def itk_field(hand):
    image = sitk.GetImageFromArray(6 * texture((9, 10, 11, 3), sigma=(1, 1, 1, 0)).astype(float) - 3, isVector=True)
    grid = np.diag([*FLIP, 1]) @ motion(3, 4, 25) @ centred((9, 10, 11), (7 * hand, 8, 9))
    image.SetSpacing((7, 8, 9))
    image.SetDirection((grid[:3, :3] / (7, 8, 9)).ravel().tolist())
    image.SetOrigin(grid[:3, 3].tolist())
    return image


@pytest.mark.parametrize("hand", [1, -1])
@pytest.mark.parametrize("name", ["Warp.nii.gz", "f.nrrd", "f.nhdr", "f.mha", "f.mhd", "Composite.h5", "c.tfm"])
def test_itks_fields_inside_and_beyond_their_grid(tmp_path, name, hand):
    theirs = sitk.DisplacementFieldTransform(itk_field(hand))
    if name.endswith((".h5", ".tfm")):
        theirs = sitk.CompositeTransform([sitk.Euler3DTransform((1, 2, 3), 0.1, 0.2, 0.3, (4, 5, 6)), theirs])
        sitk.WriteTransform(theirs, str(tmp_path / name))
    else:
        sitk.WriteImage(itk_field(hand), str(tmp_path / name))
    ours = mmr.read_transform(tmp_path / name)
    assert apart_mm(ours(POINTS), mapped_by_itk(theirs, POINTS)) < 1e-3
    assert apart_mm(ours.inverse()(ours(POINTS / 3)), POINTS / 3) < 1e-3


@pytest.mark.parametrize(
    ("kind", "suffix", "inverted"),
    [
        *(("grid", suffix, False) for suffix in (".h5", ".nrrd", ".nii.gz", ".mha")),
        *(("grid", suffix, True) for suffix in (".h5", ".tfm", ".nrrd")),
        *product(["plate"], (".h5", ".tfm"), (False, True)),
    ],
)
def test_slicers_warps(tmp_path, kind, suffix, inverted):
    import slicer

    scene = slicer.vtkMRMLScene()
    node, path = mrml.warp_node(scene, kind), tmp_path / f"t{suffix}"
    if kind == "grid":
        turn = motion(1, 0, 30) @ np.diag([-1, 1, 1, 1])
        node.GetTransformFromParent().SetGridDirectionMatrix(slicer.util.vtkMatrixFromArray(turn))
    if inverted:
        node.Inverse()
    save_mrml_transform(node, path)
    # Nothing tells a plain field in ITK's containers from SimpleITK's, which is linear.
    ours = mmr.read_transform(path, written_by="slicer" if (kind, suffix, inverted) == ("grid", ".h5", False) else None)
    assert apart_mm(ours(20 * POINTS), mrml.mapped(20 * POINTS, None, node)) < 0.01


def test_itk_3s_b_spline_is_added_to_its_bulk_transform(tmp_path):
    numbers = " ".join(map(str, np.random.default_rng(0).normal(0, 3, 3 * 7**3)))
    (tmp_path / "t.tfm").write_text(
        f"#Insight Transform File V1.0\nTransform: BSplineDeformableTransform_double_3_3\nParameters: {numbers}\n"
        "FixedParameters: 7 7 7 -90 -90 -90 30 30 30 1 0 0 0 1 0 0 0 1\nTransform: AffineTransform_double_3_3\n"
        "Parameters: 1 0.2 0 -0.1 0.9 0 0 0.1 1.1 4 5 6\nFixedParameters: 1 2 3\n"
    )
    assert apart_mm(mmr.read_transform(tmp_path / "t.tfm")(POINTS), mapped_by_mrml(tmp_path / "t.tfm", POINTS)) < 1e-3


def fsl_matrix(path):
    with warnings.catch_warnings(action="ignore"):
        stored = FSLLinearTransform.from_filename(path)
        return stored.to_ras(nibabel.load(path.with_name("moving.nii")), nibabel.load(path.with_name("fixed.nii")))


def mapped_by_fslpy(path, points):
    moving, fixed = (Image(str(path.with_name(f"{role}.nii"))) for role in ("moving", "fixed"))
    return fnirt.readFnirt(str(path), moving, fixed).transform(points, "world", "world")


def test_flirts_matrices_both_ways(tmp_path, scans):
    path = tmp_path / "flirt.mat"
    np.savetxt(path, LINEAR.matrix)
    assert apart_mm(mmr.read_transform(path, **scans)(POINTS), map_points(fsl_matrix(path), POINTS)) < 1e-3
    mmr.write_transform(LINEAR, path, "fsl", **scans)
    assert apart_mm(map_points(fsl_matrix(path), POINTS), LINEAR(POINTS)) < 1e-3


@pytest.mark.parametrize(("meaning", "intent"), list(product(("relative", "absolute"), (0, 2006))))
def test_fnirts_fields(tmp_path, scans, meaning, intent):
    moving, fixed = (Image(str(tmp_path / f"{role}.nii")) for role in ("moving", "fixed"))
    shifts = 6 * texture((*fixed.shape, 3), sigma=(2, 2, 2, 0)).astype(np.float32)
    field = nonlinear.DeformationField(shifts, header=fixed.header, src=moving, ref=fixed, defType="relative")
    image = nibabel.Nifti1Image(shifts if meaning == "relative" else nonlinear.convertDeformationType(field), None)
    image.set_sform(fixed.voxToWorldMat, 1)
    image.header["pixdim"][1:4], image.header["intent_code"] = fixed.pixdim, intent
    image.to_filename(tmp_path / "warp.nii.gz")
    points = centres(scans["fixed"])
    ours = mmr.read_transform(tmp_path / "warp.nii.gz", **scans)
    assert apart_mm(ours(points), field.transform(points, "world", "world")) < 1e-3


def test_fnirts_coefficients_count_knots_in_fsls_own_voxel_order(tmp_path):
    """fslpy counts in the stored order, which is FSL's only for a left-handed scan."""
    scans = {"fixed": scan(tmp_path / "fixed.nii", -1, 1), "moving": scan(tmp_path / "moving.nii", 1, 2)}
    fixed = scans["fixed"]
    image = nibabel.Nifti1Image(np.random.default_rng(0).normal(0, 2, (7, 7, 6, 3)).astype(np.float32), None)
    image.set_qform(affine(np.diag([4, 3, 4]), fixed.size), 1)
    image.set_sform(LINEAR.matrix, 1)
    image.header["intent_code"] = 2007
    for axis, spacing_mm in enumerate(fixed.spacing_mm, 1):
        image.header[f"intent_p{axis}"] = spacing_mm
    image.to_filename(tmp_path / "coef.nii.gz")
    points = centres(fixed)
    theirs = mapped_by_fslpy(tmp_path / "coef.nii.gz", points)
    mirrored = mmr.Volume(fixed.array[..., ::-1], fixed.ijk_to_ras @ affine(np.diag([-1, 1, 1]), (13, 0, 0)))
    for reference in (fixed, mirrored):
        ours = mmr.read_transform(tmp_path / "coef.nii.gz", fixed=reference, moving=scans["moving"])
        assert apart_mm(ours(points), theirs) < 1e-3


def test_exported_fields_map_the_fixed_voxels_alike(tmp_path, scans):
    chain, points = deformation() @ LINEAR @ deformation(1).inverse(), centres(scans["fixed"])

    def by_itk(path, points):
        return mapped_by_itk(sitk.DisplacementFieldTransform(sitk.ReadImage(str(path), sitk.sitkVectorFloat64)), points)

    for program, name, reader in [
        ("fsl", "f.nii.gz", mapped_by_fslpy),
        ("ants", "a.nii.gz", by_itk),
        ("ants", "a.nrrd", by_itk),
        ("slicer", "s.nii.gz", mapped_by_mrml),
        ("slicer", "s.nrrd", mapped_by_mrml),
        ("slicer", "s.h5", mapped_by_mrml),
    ]:
        mmr.write_transform(chain, tmp_path / name, program, **scans)
        assert apart_mm(reader(tmp_path / name, points), chain(points)) < 0.01, name
        assert apart_mm(mmr.read_transform(tmp_path / name, **scans)(points), chain(points)) < 0.01, name


def test_fsls_files_ask_for_their_scans(tmp_path):
    fixed, other = scan(tmp_path / "fixed.nii", 1, 1), scan(tmp_path / "moving.nii", 1, 9)
    for name in ("t.mat", "t.nii.gz"):
        mmr.write_transform(LINEAR, tmp_path / name, "fsl", fixed=fixed, moving=other)
        with pytest.raises(mmr.InputError, match="two scans"):
            mmr.read_transform(tmp_path / name, fixed=fixed)
    with pytest.raises(mmr.InputError, match="does not lie on the fixed scan"):
        mmr.read_transform(tmp_path / "t.nii.gz", fixed=other, moving=fixed)


def test_a_scan_is_no_transform(tmp_path):
    for name in ("scan.nii.gz", "scan.nrrd", "scan.mha"):
        scan(tmp_path / name, 1, 1)
        with pytest.raises(mmr.InputError, match="an image, not a displacement field"):
            mmr.read_transform(tmp_path / name)


@pytest.mark.parametrize("name", ["f.nii", "f.nii.gz", "f.nrrd", "f.mha"])
def test_truncated_fields_are_refused_quietly(tmp_path, name, capfd):
    path = tmp_path / name
    sitk.WriteImage(itk_field(1), str(path))
    content = path.read_bytes()
    for length in (0, 20, 150, 350, len(content) // 2, len(content) - 9):
        path.write_bytes(content[:length])
        with pytest.raises(mmr.InputError, match=name):
            mmr.read_transform(path)
    assert not capfd.readouterr().err


def test_claims_beyond_the_limit_are_refused_before_memory_is_set_aside(tmp_path):
    import h5py

    header = nibabel.Nifti1Header()
    header.set_data_shape((900, 900, 900, 1, 3))
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(99))
    (tmp_path / "b.nrrd").write_text("NRRD0004\ntype: float\ndimension: 4\nsizes: 3 900 900 900\nencoding: raw\n\n")
    for name, count in (("c.h5", 10**11), ("d.h5", 10**8)):
        with h5py.File(tmp_path / name, "w") as file:
            file["TransformGroup/0/TransformType"] = [b"BSplineTransform_double_3_3"]
            file.create_dataset("TransformGroup/0/TransformParameters", (count,), "f8", chunks=(1000,))
    with (tmp_path / "e.tfm").open("wb") as file:
        file.write(b"#" * 5000)
        file.truncate(2**29 + 1)
    for path in tmp_path.iterdir():
        with pytest.raises(mmr.InputError, match=r"limit|up to|claims more"):
            mmr.read_transform(path)

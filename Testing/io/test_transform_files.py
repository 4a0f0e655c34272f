import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation
from Testing.io.outside_readers import mapped_by_itk, mapped_by_mrml, mrml_transform, save_mrml_transform

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.matrices import affine

SUFFIXES = [".h5", ".tfm", ".txt", ".mat"]
POINTS = np.random.default_rng(0).uniform(-300, 300, (20, 3))
TRANSFORM = mmr.LinearTransform(affine(Rotation.from_rotvec((1, -2, 0.5)).as_matrix() * (1, 1.1, 0.9), (10, -20, 30)))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_simpleitk_slicer_and_we_map_points_alike(tmp_path, suffix):
    path = tmp_path / f"t{suffix}"
    TRANSFORM.save(path)
    for mapped in (mapped_by_itk(path, POINTS), mapped_by_mrml(path, POINTS), mmr.read_transform(path)(POINTS)):
        assert np.abs(mapped - TRANSFORM(POINTS)).max() < 1e-9
    node = mrml_transform(path)
    node.Inverse()
    save_mrml_transform(node, path)
    assert np.abs(mmr.read_transform(path)(TRANSFORM(POINTS)) - POINTS).max() < 1e-9


@pytest.mark.parametrize("suffix", [".h5", ".tfm"])
def test_other_linear_kinds(tmp_path, suffix):
    euler = sitk.Euler3DTransform((5, 6, 7), 0.3, -0.2, 1.0, (4, 5, -6))
    similarity = sitk.Similarity3DTransform(1.2, (0, 0.6, 0.8), 0.5, (1, 2, 3), (9, 8, 7))
    for transform in (sitk.Transform(), euler, similarity, sitk.CompositeTransform([euler, similarity])):
        sitk.WriteTransform(transform, tmp_path / f"t{suffix}")
        assert np.allclose(mmr.read_transform(tmp_path / f"t{suffix}")(POINTS), mapped_by_itk(transform, POINTS))


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.rstrip(),
        lambda text: text.replace("\n", "  \n\n  "),
        lambda text: text.replace(" ", "\t"),
        lambda text: text + "# Größe: checked\n",
    ],
)
def test_text_as_editors_save_it(tmp_path, edit):
    path = tmp_path / "Größe 1.TFM"
    TRANSFORM.save(path)
    path.write_bytes(edit(path.read_text()).encode())
    assert np.allclose(mmr.read_transform(path).matrix, TRANSFORM.matrix, atol=1e-12)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_truncated_file_is_not_taken_for_the_identity(tmp_path, suffix, capfd):
    path = tmp_path / f"t{suffix}"
    TRANSFORM.save(path)
    content = path.read_bytes()
    for length in np.linspace(0, len(content) - 3, 80).astype(int):
        path.write_bytes(content[:length])
        with pytest.raises(mmr.InputError, match=path.name):
            mmr.read_transform(path)
    assert not capfd.readouterr().err


def affine_text(parameters):
    return f"Transform: AffineTransform_double_3_3\nParameters: {parameters}\nFixedParameters: 0 0 0\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n", "bare matrix"),
        (affine_text("1 0 0 0 1 0 0 0 0 1 2 3"), "singular"),
        (affine_text("1 0 0 0 1 0 0 0 1 1,5 2 3"), "1,5"),
        (affine_text("1 0 0 0 1 0 0 0 1 nan 2 3"), "NaN"),
        (affine_text("1 0 0 0 1 0 0 0 1"), "9 parameters"),
        (affine_text("1 0 0 0 1 0 0 0 1 5 6 7 0 0 0 1"), "16 parameters"),
        (affine_text("1 0 0 0 1 0 0 0 1 1 2 3") * 2, "several transforms"),
        ("Transform: TranslationTransform_double_2_2\nParameters: 1 2\nFixedParameters:\n", "2D"),
    ],
)
def test_unusable_text_names_the_cause(tmp_path, text, cause):
    (tmp_path / "t.txt").write_text(text)
    with pytest.raises(mmr.InputError, match=rf"t\.txt.*{cause}"):
        mmr.read_transform(tmp_path / "t.txt")


def test_a_damaged_heap_of_strings_is_refused(tmp_path):
    """HDF5 itself would never return."""
    TRANSFORM.save(tmp_path / "t.h5")
    content = bytearray((tmp_path / "t.h5").read_bytes())
    first = content.index(b"GCOL") + 16
    content[first : first + 16] = bytes(16)
    (tmp_path / "t.h5").write_bytes(content)
    with pytest.raises(mmr.InputError, match="damaged"):
        mmr.read_transform(tmp_path / "t.h5")

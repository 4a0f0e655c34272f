"""Structures through transforms, against shapes whose images are known."""

from dataclasses import replace

import numpy as np
import pytest
from Testing.radiotherapy import objects
from Testing.radiotherapy.objects import FLIP, OBLIQUE, RIGID, ball, centres, circle, dice, square

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.matrices import affine
from MultiModalRegLib.masks.carrying import cut_off

SHAPES = {
    "Ball": ball(14.3),
    "Small": ball(4.3, (10, -8, 34)),
    "Shell": ball(16.3) + ball(9.3),
    "Box": [square(-8, 8, z) for z in range(20, 42, 2)],
    "Nerve": [circle(1.5, z, (1.5 * (z - 30), 0)) for z in range(22, 40, 2)],
}
LATTICE = affine(12 * np.eye(3), (-72, -72, -42))
BENT = mmr.DeformableTransform(RIGID.matrix, np.random.default_rng(0).normal(0, 2.5, (13, 13, 13, 3)), LATTICE)


def shift(*ras):
    return mmr.LinearTransform(affine(shift=ras))


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    return {
        "same": objects.scan(tmp_path_factory.mktemp("ct")),
        "thick": objects.scan(tmp_path_factory.mktemp("ct"), (14, 48, 48), (1.4, 1.4, 5)),
        "oblique": objects.scan(tmp_path_factory.mktemp("ct"), (50, 70, 70), (0.8, 0.8, 1.2), OBLIQUE),
    }


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("structures") / "rt.dcm"
    return lambda rois: mmr.read_structures(objects.saved(objects.structure_set(rois), path))


@pytest.fixture(scope="module")
def sources(read, scans):
    contours = read(SHAPES)
    return {"contours": contours, "voxels": mmr.carry_structures(contours, like=scans["same"], form="voxels")}


@pytest.mark.parametrize("form", ["contours", "voxels"])
@pytest.mark.parametrize("source", ["contours", "voxels"])
@pytest.mark.parametrize(
    ("transform", "scan"), [(RIGID, "same"), (shift(0.5, 0.5, 1), "same"), (None, "thick"), (RIGID, "oblique")]
)
def test_a_rigid_motion_keeps_the_volume(sources, scans, source, form, transform, scan):
    carried = mmr.carry_structures(sources[source], transform, like=scans[scan], form=form)
    half_a_voxel_ml = scans[scan].spacing_mm.prod() / 2000
    for before, after in zip(sources[source], carried, strict=True):
        assert after.volume_ml == pytest.approx(before.volume_ml, rel=0.01, abs=half_a_voxel_ml), before.name


@pytest.mark.parametrize("form", ["contours", "voxels"])
@pytest.mark.parametrize("transform", [RIGID, BENT, BENT.inverse() @ shift(3, 0, 0)], ids=["rigid", "bent", "chain"])
def test_shapes_land_where_the_transform_says(sources, scans, form, transform, device):
    like = scans["oblique"]
    carried = mmr.carry_structures(sources["contours"], transform, like=like, form=form, device=device)
    radii = np.linalg.norm(transform(centres(like) * FLIP) - (0, 0, 30), axis=-1)
    assert dice(carried.mask("Ball").array, radii < 14.3) > 0.975
    assert dice(carried.mask("Shell").array, (radii > 9.3) & (radii < 16.3)) > 0.96
    assert not carried.mask("Shell").array[radii < 7.5].any()
    assert carried["Ball"].volume_ml == pytest.approx((radii < 14.3).sum() * like.spacing_mm.prod() / 1000, rel=0.01)


def test_contours_that_land_on_slices_keep_their_points(read, scans):
    turn = mmr.LinearTransform(affine([[0, -1, 0], [1, 0, 0], [0, 0, 1]], (0.3, 0, 4)))
    outline = circle(5, 30, (3, 1))
    (carried,) = mmr.carry_structures(read({"A": [outline]}), turn, like=scans["same"])
    assert np.allclose(turn(next(carried.region.on_plane(0))), outline * FLIP)


def test_points_and_lines_travel_exactly(read, scans):
    line = np.array([(0, 0, 30), (1, 2, 33), (5, 1, 39.0)])
    (carried,) = mmr.carry_structures(read({"A": [("OPEN_PLANAR", line)]}), BENT, like=scans["same"])
    assert np.allclose(BENT(carried.lines[0]), line * FLIP, atol=1e-3)


def test_neighbours_stay_seamless(tmp_path, scans):
    ct = scans["same"]
    x, y, z = np.moveaxis(centres(ct) - (0, 0, 30), -1, 0)
    labels = np.where(x**2 + y**2 + z**2 < 18**2, 1 + (x > 0) + 2 * (y > 2) + 4 * (z > 1), 0).astype(np.uint8)
    mmr.write_volume(mmr.Volume(labels, ct.ijk_to_ras), tmp_path / "labels.nrrd")
    carried = mmr.carry_structures(mmr.read_structures(tmp_path / "labels.nrrd"), RIGID, like=ct)
    counts = sum(carried.mask(name).array.astype(int) for name in carried.names)
    assert counts.max() == 1
    assert counts[np.linalg.norm(RIGID(centres(ct) * FLIP) - (0, 0, 30), axis=-1) < 16].all()
    for label, part in enumerate(carried, 1):
        assert part.volume_ml == pytest.approx((labels == label).sum() / 500, rel=0.01)


def test_fractions_stay_fractions(sources, scans):
    box = sources["voxels"]["Box"]
    faint = replace(box, region=replace(box.region, array=box.region.array * np.uint8(100)))
    (carried,) = mmr.carry_structures(replace(sources["voxels"], members=(faint,)), RIGID, like=scans["same"])
    assert carried.region.array.max() == 100
    assert int(carried.region.array.sum()) == pytest.approx(int(faint.region.array.sum()), rel=0.01)


@pytest.mark.parametrize("form", ["contours", "voxels"])
def test_what_leaves_the_scan_is_cut_off_and_named(read, scans, form):
    structures = read({"In": ball(6), "Half": ball(10, (0, 0, 50)), "Out": ball(6, (0, 0, 90)), "None": []})
    up = shift(0, 0, -9.1)
    carried = mmr.carry_structures(structures, up, like=scans["same"], form=form)
    assert carried["Half"].volume_ml == pytest.approx(structures["Half"].volume_ml / 2, rel=0.03)
    assert carried["Out"].region is carried["None"].region is None
    assert cut_off(structures, up, scans["same"]) == ["Half", "Out"]


def test_a_deformation_finer_than_the_search_for_the_box(read):
    like = mmr.Volume(np.broadcast_to(0, (40, 400, 400)), affine(shift=(-200, -200, 10)))
    field = np.zeros((3, 3, 801, 3))
    field[..., 0] = 9 * np.sin(np.arange(-200, 200.1, 0.5) * np.pi / 12.5) ** 2 * (np.arange(801) < 800)
    ripple = mmr.FieldTransform(field, affine(np.diag([0.5, 100, 100]), (-200, -100, -70)))
    (carried,) = mmr.carry_structures(read({"A": ball(6.3)}), ripple, like=like, form="voxels")
    near = centres(like)[12:28, 190:210, 170:230] * FLIP
    inside = np.linalg.norm(ripple(near) - (0, 0, 30), axis=-1) < 6.3
    assert carried.volume_ml == pytest.approx(inside.sum() / 1000, rel=0.03)


def test_voxels_become_contours_that_give_them_back(sources, scans):
    contours = mmr.carry_structures(sources["voxels"], like=scans["same"], form="contours")
    for name in SHAPES:
        assert dice(contours.mask(name).array, sources["voxels"].mask(name).array) > 0.99, name


def test_cancel(sources, scans):
    with pytest.raises(mmr.Cancelled):
        mmr.carry_structures(sources["contours"], like=scans["same"], cancel=lambda: True)

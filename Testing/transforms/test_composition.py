"""Every kind of transform composes, inverts, resamples, has a Jacobian and is saved."""

import numpy as np
import pytest
from Testing.compute import oracles
from Testing.compute.fixtures import awkward_grid, centred, deformation, motion, texture
from Testing.io.outside_readers import mapped_by_itk

import MultiModalRegLib as mmr

POINTS = np.random.default_rng(0).uniform(-15, 15, (200, 3))
LIKE = mmr.Volume(np.zeros((12, 13, 14)), motion(5, 1, 10) @ centred((12, 13, 14), 4.1))


class Wave(mmr.Transform):
    """As little as a subclass may be."""

    def __init__(self, height_mm=2.0):
        self.height_mm = height_mm

    def _map(self, points):
        return points + np.outer(self.height_mm * np.sin(points[:, 1] / 12), (1, 0, 0.5))

    def inverse(self):
        return Wave(-self.height_mm)


def field(**settings):
    vectors = 4 * (texture((12, 13, 14, 3), sigma=(2, 2, 2, 0)) - 0.5)
    return mmr.FieldTransform(vectors, motion(3, 2, 30) @ centred((12, 13, 14), (-7, 8, 9)), **settings)


def plate():
    sources, shifts = np.random.default_rng(1).uniform(-1, 1, (2, 9, 3))
    return mmr.ThinPlateTransform(90 * sources, 90 * sources + 4 * shifts)


KINDS = {
    "linear": lambda: mmr.LinearTransform(motion(2, 2, 10) @ np.diag([1.1, 1, 0.95, 1])),
    "spline": deformation,
    "inverse spline": lambda: deformation().inverse(),
    "field": field,
    "cubic field": lambda: field(interpolation="cubic", outside="edge"),
    "inverse field": lambda: field().inverse(),
    "plate": plate,
    "subclass": Wave,
    "spline after a matrix": lambda: deformation() @ KINDS["linear"](),
    "chain": lambda: deformation(1) @ Wave() @ KINDS["linear"]() @ field() @ deformation().inverse(),
}


@pytest.fixture(params=KINDS)
def transform(request):
    return KINDS[request.param]()


def test_any_two_compose_and_invert(transform):
    for make in KINDS.values():
        first = make()
        both = transform @ first
        assert np.allclose(both(POINTS), transform(first(POINTS)), atol=1e-4)
        assert np.allclose(both.inverse()(both(POINTS)), POINTS, atol=1e-3)


def test_matrices_compose_from_either_side(transform):
    matrix = mmr.LinearTransform(motion(4, 3, 20))
    assert np.allclose(
        (matrix.matrix @ transform @ matrix.matrix)(POINTS), matrix(transform(matrix(POINTS))), atol=1e-4
    )


def test_products_are_as_simple_as_they_can_be():
    linear = KINDS["linear"]()
    assert isinstance(linear @ linear, mmr.LinearTransform)
    assert isinstance(linear @ deformation(), mmr.DeformableTransform)
    assert len((Wave() @ linear @ linear @ Wave()).steps) == 3


def test_resampling_reads_where_points_go(transform, device):
    grid = awkward_grid((30, 31, 32), 5, 7.3)
    for axis in range(3):
        coordinate = mmr.Volume(oracles.grid_points((30, 31, 32), grid)[..., axis].astype(np.float32), grid)
        expected = transform(oracles.grid_points(LIKE.array.shape, LIKE.ijk_to_ras))[..., axis]
        assert np.allclose(mmr.resample(coordinate, transform, LIKE, device=device).array, expected, atol=1e-3)


def test_jacobian_matches_finite_differences(transform, device):
    points, steps = oracles.grid_points(LIKE.array.shape, LIKE.ijk_to_ras)[..., None, :], 0.01 * np.eye(3)
    expected = np.linalg.det((transform(points + steps) - transform(points - steps)) / 0.02)
    # A linear field has kinks, which a few of the differences straddle.
    assert np.quantile(np.abs(mmr.jacobian(transform, LIKE, device=device).array - expected), 0.97) < 2e-3


@pytest.mark.parametrize("kind", sorted(KINDS.keys() - {"inverse field"}))
def test_the_saved_file_maps_alike_in_simpleitk_and_here(kind, tmp_path):
    transform = KINDS[kind]()
    transform.save(tmp_path / "t.h5", like=LIKE)
    for points in (mapped_by_itk(tmp_path / "t.h5", POINTS), mmr.read_transform(tmp_path / "t.h5")(POINTS)):
        assert np.linalg.norm(points - transform(POINTS), axis=1).max() < 0.01


def test_saving_asks_where_an_unknown_transform_applies(tmp_path):
    with pytest.raises(mmr.InputError, match="like="):
        Wave().save(tmp_path / "t.h5")


def test_a_plate_passes_through_its_landmarks():
    transform = plate()
    assert np.allclose(transform(transform.sources), transform.targets, atol=1e-8)


def test_a_stiffer_plate_comes_less_near():
    sources, targets = plate().sources, plate().targets
    misses = [
        np.linalg.norm(mmr.ThinPlateTransform(sources, targets, each)(sources) - targets)
        for each in 4.0 ** np.arange(8)
    ]
    assert (np.diff(misses) > 0).all()


@pytest.mark.parametrize(("kind", "outside"), [("labels", 0), ("dose", 0), ("intensities", 10)])
def test_resampling_follows_the_kind(kind, outside):
    voxels = np.full((8, 8, 8), 10, np.float32)
    voxels[3:5, 3:5, 3:5] = 30
    moved = mmr.resample(mmr.Volume(voxels, np.eye(4), kind=kind), mmr.LinearTransform(centred((6, 6, 6), 1)))
    assert moved.kind == kind and moved.array[0, 0, 0] == outside
    assert (set(np.unique(moved.array)) == {0, 10, 30}) == (kind == "labels")

"""The fan of an ultrasound view, and the origin of its beams."""

from dataclasses import dataclass

import numpy as np

from ..compute import Workspace
from ..compute.device import teams_for_rows
from ..geometry.matrices import affine, map_points
from ..geometry.morphology import enclosed, eroded
from ..geometry.volume import Volume
from .pyramid import Level

_CELLS = 32
_DENSE, _LEAST_CORE = 0.8, 0.15
_SURFACE_POINTS = 400
_GUESSES = 96
# The sine of the angle by which a face of the fan may miss the direction that it should have.
_SLACK = 0.13
_AROUND = np.argwhere(np.ones((3, 3, 3))) - 1
# Differences that blur as much across their axis as along it. Plain ones would tilt each normal toward a diagonal.
_SLOPE_WEIGHTS = _AROUND[:, ::-1] * np.where(_AROUND, 1, 4).prod(axis=1, keepdims=True) / 72
_LEAST_SIDES, _LEAST_EXPLAINED = 0.3, 0.75


@dataclass(frozen=True, eq=False)
class Beams:
    """Rays from one point. In their own space that is the origin, and z is the fan's axis."""

    to_frame: np.ndarray
    half_angle: float
    """From the axis to the outermost beam along x or y, in radians."""
    depths_mm: tuple[float, float]

    @property
    def origin(self) -> np.ndarray:
        return self.to_frame[:3, 3]


@dataclass(frozen=True, eq=False)
class Fan:
    """What a view has measured, on a coarse grid of cells."""

    cell_to_frame: np.ndarray
    inside: np.ndarray
    """Cells that are mostly measured, or that are echo-free and enclosed by such cells."""
    echoes: np.ndarray
    """The mean scaled intensity of each cell."""
    beams: Beams | None
    """None if the outline is no cone or pyramid, as with a linear probe or a reconstructed sweep."""

    rim: np.ndarray
    """The indices (3, n) of the outermost cells in which anything was measured."""


def block_means(workspace: Workspace, stack: Level) -> np.ndarray:
    """For each cell of each view in a stack, the share that is present and that part's mean: (2, views, k, j, i)."""
    block, views = fan_block(stack), stack.voxels.shape[0]
    size = -(-stack.size // block)
    with workspace.scope():
        out = workspace.empty((2, views, *size[::-1]), np.float32)
        teams = teams_for_rows(size[1] * size[2] * views, size[0])
        workspace.launch("block_means", teams, level=stack.record, views=views, block=block, size=size, out=out)
        return workspace.download(out)


def fan_block(level: Level) -> np.ndarray:
    """The voxels of a level in each cell of its fan."""
    cell_mm = np.cbrt((level.size * level.spacing_mm).prod()) / _CELLS
    return np.clip(np.rint(cell_mm / level.spacing_mm), 1, level.size // 2).astype(int)


def find_fans(workspace: Workspace, stack: Level, like: Fan | None = None) -> list[Fan]:
    """For a stack of views with one outline. If ``like`` has that outline too, its beams serve again."""
    block = fan_block(stack)
    shares, echoes = block_means(workspace, stack)
    shares = shares.max(axis=0)
    cell_to_frame = stack.ijk_to_frame @ affine(np.diag(block), (block - 1) / 2)
    inside = enclosed(shares >= 0.5)
    shares[eroded(inside)] = 1
    rim = np.array(np.nonzero((shares > 0) & ~eroded(shares > 0))[::-1], float)
    if like and np.array_equal(like.inside, inside) and np.allclose(like.cell_to_frame, cell_to_frame, atol=1e-3):
        beams = like.beams
    else:
        beams = _beams(*_surface(shares, cell_to_frame), inside, cell_to_frame)
    return [Fan(cell_to_frame, inside, own, beams, rim) for own in echoes]


def sparse_fan(volume: Volume) -> Volume | None:
    """A mask of the fan if much of it is zero, as in a water bath or where the scanner rejects weak echoes.

    It is the convex hull of the echoes.
    """
    steps = -(-volume.size // _CELLS)
    echoes = volume.array[:: steps[2], :: steps[1], :: steps[0]] > 0
    count = np.count_nonzero(echoes)
    # Among very few echoes nothing is enclosed, but then most of them lie at an edge.
    scattered = np.count_nonzero(eroded(echoes)) < _LEAST_CORE * count and min(echoes.shape) > _CELLS // 2
    if not scattered and count >= _DENSE * np.count_nonzero(enclosed(echoes)):
        return None
    from scipy.spatial import ConvexHull, QhullError

    found = volume.array > 0
    k, j = np.nonzero(found.any(axis=2))
    ends = (found.argmax(axis=2), found.shape[2] - 1 - found[..., ::-1].argmax(axis=2))
    try:
        faces = ConvexHull(np.vstack([np.column_stack([i[k, j], j, k]) for i in ends]) / steps).equations
    except (QhullError, ValueError):
        return None
    cells, inside = np.indices(echoes.shape).reshape(3, -1)[::-1], np.ones(echoes.size, bool)
    for face in faces:
        inside &= face[:3] @ cells + face[3] <= -0.5
    return (
        Volume(inside.reshape(echoes.shape), volume.ijk_to_ras @ affine(np.diag(steps))) if inside.sum() >= 64 else None
    )


def _surface(shares: np.ndarray, cell_to_frame: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points on the fan's surface and their inward normals. Where the grid cuts the fan, there are none."""
    smooth = shares
    for _ in range(3):
        # Each pass smooths the first axis and moves it last.
        smooth = np.moveaxis((smooth[:-2] + smooth[2:]) / 4 + smooth[1:-1] / 2, 0, -1)
    cells = np.argwhere(np.abs(smooth[1:-1, 1:-1, 1:-1] - 0.5) < 0.25) + 1
    cells = cells[np.linspace(0, len(cells) - 1, min(len(cells), _SURFACE_POINTS)).astype(int)]
    slopes = smooth[tuple((cells + _AROUND[:, None]).T)] @ _SLOPE_WEIGHTS
    squares = np.square(slopes).sum(axis=1, keepdims=True)
    places = cells[:, ::-1] + 1 + slopes * (0.5 - smooth[tuple(cells.T)])[:, None] / np.maximum(squares, 0.01)
    steep = squares[:, 0] > 0.01
    normals = slopes[steep] @ np.linalg.inv(cell_to_frame[:3, :3])
    return map_points(cell_to_frame, places[steep]), normals / np.linalg.norm(normals, axis=1, keepdims=True)


def _beams(points: np.ndarray, normals: np.ndarray, inside: np.ndarray, cell_to_frame: np.ndarray) -> Beams | None:
    """The sides of a fan run along its beams, so their planes meet at the origin."""
    if len(points) < 40:
        return None
    # A face is a staircase of voxels, so each normal is averaged with the like ones nearby.
    squares = np.square(points).sum(axis=1)
    near = squares[:, None] + squares - 2 * points @ points.T < (0.3 * points.std(axis=0).sum()) ** 2 / 3
    normals = (near & (normals @ normals.T > 0.9)) @ normals
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    offsets = (points * normals).sum(axis=1)

    def tilts(origins: np.ndarray) -> np.ndarray:
        apart = squares - 2 * origins @ points.T + np.square(origins).sum(-1, keepdims=True)
        return np.abs(offsets - origins @ normals.T) / np.sqrt(np.maximum(apart, 1e-9))

    triples = np.random.default_rng(0).integers(len(points), size=(_GUESSES, 3))
    triples = triples[np.abs(np.linalg.det(normals[triples])) > 0.05]
    if not len(triples):
        return None
    guesses = np.linalg.solve(normals[triples], offsets[triples, None])[..., 0]
    origin = guesses[np.maximum(_SLACK - tilts(guesses), 0).sum(axis=1).argmax()]
    # Least squares of the angles. Those of the planes' distances would pull the origin into the fan.
    for _ in range(6):
        depths = np.linalg.norm(points - origin, axis=1, keepdims=True) + 1e-6
        rays = (points - origin) / depths
        sines = (rays * normals).sum(axis=1, keepdims=True)
        slopes = (normals - sines * rays) * (depths.mean() / depths)
        weighted = (slopes * np.maximum(1 - (sines / (1.5 * _SLACK)) ** 2, 0) ** 2).T
        if np.linalg.eigvalsh(weighted @ slopes)[0] < 0.002 * len(points):
            return None
        origin = origin + depths.mean() * np.linalg.solve(weighted @ slopes, weighted @ sines[:, 0])

    cells = np.flatnonzero(inside)
    rays = map_points(cell_to_frame, np.transpose(np.unravel_index(cells, inside.shape)[::-1])) - origin
    depths = np.sqrt(np.einsum("ij,ij->i", rays, rays))
    axis = rays.sum(axis=0)
    axis /= np.linalg.norm(axis)
    tilt = tilts(origin)
    # The ends face the origin, or are cut square to the axis. The corner of a box has three sides and no such end.
    ends = (tilt > 1 - 2 * _SLACK**2) | (np.abs(normals @ axis) > 1 - 2 * _SLACK**2)
    if np.mean(tilt < _SLACK) < _LEAST_SIDES or np.mean((tilt < 1.5 * _SLACK) | ends) < _LEAST_EXPLAINED:
        return None
    across = np.cross(axis, np.eye(3)[np.abs(axis).argmin()])
    across /= np.linalg.norm(across)
    axes = np.transpose([across, np.cross(axis, across), axis])
    seen = rays @ axes
    widest = (np.maximum(np.abs(seen[:, 0]), np.abs(seen[:, 1])) / np.maximum(depths + seen[:, 2], 1e-9))[
        depths > 0.3 * depths.max()
    ].max()
    if widest > 1:
        return None
    cell_mm = float(np.linalg.norm(cell_to_frame[:3, :3], axis=0).max())
    span = max(float(depths.min()) - cell_mm, 0.0), float(depths.max()) + cell_mm / 2
    return Beams(affine(axes, origin), 2 * float(np.arctan(widest)), span)

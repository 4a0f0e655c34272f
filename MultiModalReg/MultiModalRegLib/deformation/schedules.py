"""The numbers of the deformable stage, for each way in which two scans can relate.

Weights of penalties count against a squared correlation of one at every node. They were searched for on real scans.
"""

import math
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Matching:
    cells: float
    """Voxels across the smaller scan."""
    reach_voxels: int
    """The largest shift that is tried along each axis."""

    def resolution_mm(self, size_mm: float, finest_mm: float) -> float:
        return max(size_mm / self.cells, finest_mm)

    def suits(self, size_mm: float, finest_mm: float) -> bool:
        """In a scan with far fewer voxels, blocks match by chance, and a gradient reaches as far."""
        return size_mm / finest_mm >= self.cells / 2


@dataclass(frozen=True)
class Schedule:
    matching: Matching | None
    """The discrete search that comes first, if edges can be told from noise voxel by voxel."""
    coarsest_nodes: float
    """At least this many nodes lie across the smaller scan."""
    finest_nodes: float
    """And at most this many, if the scan has the voxels for them."""
    voxels_per_node: int
    """Along each axis. Sharp images under coarse grids keep blurred edges from passing for motion."""
    least_voxels_per_node: int
    """On the finest grid."""
    window_voxels: float
    """The width of local correlation's window."""
    misfit: float
    """The least share of a window's variance that is taken for noise. Below 1, good matches count more."""
    equalised: float
    """From 0 for linear scaling of the intensities to 1 for histogram equalisation."""
    mi: float
    """The weight of mutual information beside local correlation. It tells tissues apart where edges look alike."""
    strain: float
    """Against slopes of the whole displacement."""
    detail: float
    """Against slopes of what a grid adds to the coarser ones."""
    bending: float
    """Against its curvature, which carries a smooth warp across tissue that shows nothing."""
    stiffening: float
    """Those three grow as this power of the number of nodes across the scan, and stand as given at 64."""
    sliding: float
    """Those three are halved where the squared slopes reach three over this."""
    edge_offset: float
    """The share of a voxel by which the scans' edges differ although nothing has moved. It keeps still tissue still."""
    compression: float
    """Against changes of volume."""
    barrier: float
    """Against slopes where tissue nears a fold."""
    viscosity: float
    """Against the slopes of one step. It does not change the optimum, but finds it by smooth steps."""
    momentum: float
    steps: int
    """On each grid. A finest one that is large takes two thirds as many."""
    two_way: bool = True
    """Whether the backward displacement is fitted too, so that the two can correct each other."""
    noise: float = 0.008
    """Variation below this share of the range of intensities is not structure."""
    coarse_voxels: float = 0
    """A scan with at most this many voxels across gets a node for each, since its organs are few voxels wide."""
    sign: int = 0
    """1 or -1 if the intensities rise together or oppositely everywhere; 0 leaves it to each window."""
    if_alike: "Schedule | None" = None
    """Takes over after the discrete search if the scans turn out to have one contrast."""
    alike_share: float = 1.0
    """They have, if their intensities rise together in this share of the windows that match well."""


ONE_CONTRAST = Schedule(
    Matching(cells=41, reach_voxels=7),
    coarsest_nodes=14,
    finest_nodes=160,
    voxels_per_node=4,
    least_voxels_per_node=2,
    window_voxels=6.5,
    misfit=1,
    equalised=0.15,
    mi=0.005,
    strain=0.025,
    detail=0.15,
    bending=0.2,
    stiffening=0.6,
    sliding=13,
    edge_offset=0.15,
    compression=0,
    barrier=1.0,
    viscosity=0.3,
    momentum=0.8,
    steps=24,
    sign=1,
)
"""One subject, scanned twice in the same way. Every edge is evidence, down to single voxels."""

TWO_CONTRASTS = replace(
    ONE_CONTRAST,
    finest_nodes=80,
    least_voxels_per_node=4,
    window_voxels=4,
    misfit=0.1,
    mi=0.025,
    strain=0.012,
    detail=0.2,
    bending=2.0,
    stiffening=1.0,
    sliding=3.5,
    edge_offset=0.195,
    viscosity=0.13,
    momentum=0.9,
    steps=36,
    sign=0,
)
"""One subject in two contrasts, whose edges do not quite coincide. Fine grids would follow that as motion."""

ONE_MODALITY = replace(TWO_CONTRASTS, if_alike=ONE_CONTRAST, alike_share=0.992)
"""One subject in two scans that may or may not have one contrast."""

_SUBJECTS_ALIKE = Schedule(
    Matching(cells=20, reach_voxels=5),
    coarsest_nodes=8,
    finest_nodes=160,
    voxels_per_node=2,
    least_voxels_per_node=2,
    window_voxels=6,
    misfit=1,
    equalised=0.15,
    mi=0.08,
    strain=0.006,
    detail=0.1,
    bending=0.2,
    stiffening=-0.3,
    sliding=15,
    edge_offset=0,
    compression=0,
    barrier=2.9,
    viscosity=1.25,
    momentum=0.82,
    steps=24,
    noise=0.02,
    coarse_voxels=70,
    sign=1,
)
TWO_SUBJECTS = replace(_SUBJECTS_ALIKE, sign=0, bending=0.6, if_alike=_SUBJECTS_ALIKE, alike_share=0.7)
"""Nothing is expected to stay, and shapes differ at every scale."""

ULTRASOUND = replace(
    TWO_CONTRASTS,
    matching=None,
    coarsest_nodes=4,
    finest_nodes=22,
    misfit=1,
    mi=0,
    strain=0.05,
    detail=0.3,
    bending=0.67,
    stiffening=0,
    edge_offset=0,
    steps=24,
)
"""Speckle and shadows look like edges."""

EMISSION = replace(
    ULTRASOUND,
    finest_nodes=10,
    mi=0.02,
    bending=1.5,
    edge_offset=0.17,
    compression=30,
    sliding=0,
    steps=60,
)
"""A tracer's uptake is blurred, and grows and shrinks without any tissue moving. So volumes are kept."""


def probing(schedule: Schedule) -> Schedule:
    """A few steps of one coarse grid: enough to tell where a linear result leaves tissue behind."""
    return replace(
        schedule,
        matching=None,
        two_way=False,
        coarsest_nodes=math.inf,
        finest_nodes=math.inf,
        voxels_per_node=2,
        least_voxels_per_node=2,
        window_voxels=4,
        misfit=0.3,
        mi=0,
        detail=schedule.detail / 3,
        bending=schedule.bending / 3,
        edge_offset=0.2,
        momentum=0.7,
        steps=12,
        sign=0,
    )

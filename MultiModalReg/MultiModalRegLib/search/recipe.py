"""How a pair of scans is registered. It is decided once, and every stage reads it."""

from dataclasses import dataclass

from ..measures.measures import MEASURES, LocalCorrelation, Measure


@dataclass(frozen=True)
class Effort:
    """One round of the search, and its number of starts of each kind. A small scan in a large one gets more."""

    near: int
    upright: int
    """In the start's orientation, anywhere."""
    turned: int
    """In all orientations. A third as many again are mirrored."""
    survivors: float
    """The share of a full search's poses that go on after each stage."""
    probes: int
    """Around the leader."""
    partial: bool = False
    """Whether poses at which the scans share only an end are searched too."""


@dataclass(frozen=True)
class Recipe:
    fixed_modality: str
    """DICOM's code: the one given or declared, or else the guess."""
    moving_modality: str
    same_subject: bool
    resolutions_mm: tuple[float, ...]
    """Of the pyramids' levels, from fine to coarse."""
    sampled: str
    """The scan, ``fixed`` or ``moving``, whose samples are looked up in the other."""
    fixed_equalised: float
    """From 0 for linear scaling of the intensities to 1 for histogram equalisation."""
    moving_equalised: float
    search_metric: str
    scoring_metric: str
    """The local metric that compares the search's finalists."""
    confirming_metric: str | None
    """A global metric whose evidence is joined with the local one's, since the two seldom share a false optimum."""
    metric: str
    """The one that refines the pose, or ``auto`` to decide from how the aligned scans match."""
    ambiguity: float
    """From 0 to 1, how easily the scans match by chance."""
    near_radii: float
    """Poses within this share of the sampled scan's radius count as near the start."""
    efforts: tuple[Effort, ...]
    """Each is only made if those before it found no decisive match."""
    overlap_power: float
    """How much overlap counts: evidence is multiplied by the overlap to this power."""
    local: bool
    """Whether the result is what the start leads to. The search then only looks for rivals."""
    max_shift_mm: float
    """From the start; infinite without a bound."""
    max_turn_degrees: float
    affine: bool
    """Whether scale and shear are tried."""
    scaled: bool
    """Whether the scans may differ much in size, so that the search varies the scale too."""
    deformable: bool
    detailed: bool
    """Whether they share detail finer than the middle level, as MR and CT of one subject do and PET does not."""

    @property
    def scoring_measure(self) -> LocalCorrelation:
        measure = MEASURES[self.scoring_metric]
        assert isinstance(measure, LocalCorrelation)
        return measure

    @property
    def confirming_measure(self) -> Measure | None:
        return None if self.confirming_metric is None else MEASURES[self.confirming_metric]

    @property
    def loose(self) -> bool:
        """Whether the scans differ in shape, so that several linear poses are compromises of one clear match."""
        return (self.deformable or not self.same_subject) and not self.ambiguity

    @property
    def one_way(self) -> bool:
        """Whether the other scan can explain the sampled one but not the reverse, as MR does ultrasound."""
        return self.scoring_measure.gradient_magnitude

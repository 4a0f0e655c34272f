"""Following the subject through the frames: neighbours give each other their starts, and a lost frame is sought."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..compute.progress import Progress
from ..errors import InputError
from ..geometry.volume import Volume
from ..preparation.scan import examine
from ..registration.options import Options
from ..registration.recipe import choose_recipe
from ..search.linear import find_match
from ..search.pair import prepare_pair
from ..search.prior import Prior
from .batches import Batch
from .template import Fits, Template


@dataclass(frozen=True)
class Rules:
    """What a frame's score decides."""

    placed: float = 0.05
    """Below this a frame is not placed. Pure noise reaches a fraction of it."""
    doubtful: float = 0.75
    """Under this share of the usual score, a frame may be at a wrong optimum, and other starts are tried."""
    better: float = 1.25
    """By this factor another optimum must win. In a noisy frame a head turned round scores almost as well."""


RULES = Rules()


class Tracker:
    """Places batches of frames in the order of time."""

    def __init__(self, template: Template, check: Callable[[], None], usual: float | None = None) -> None:
        self.template, self.usual = template, usual
        self._check = check
        self._latest: np.ndarray | None = None

    def place(self, batch: Batch) -> Fits:
        """Blank frames score 0. Without a ``usual`` score, the first batch sets it."""
        fits, numbers = Fits.none(len(batch.frames)), np.flatnonzero(~batch.blank)
        if not len(numbers):
            return fits
        start = np.eye(4) if self._latest is None else self._latest
        fits.put(numbers, self.template.fit(batch, numbers, np.tile(start, (len(numbers), 1, 1))))
        if self.usual is None:
            self.usual = float(np.percentile(fits.scores[numbers], 75))

        # A pose that one frame has found is passed on in time, and then back.
        for place, number in enumerate(numbers.tolist()):
            if self._doubtful(fits, number):
                by_header = self.template.poses_of(np.eye(4), batch.frames[number].ijk_to_ras)
                neighbours = numbers[max(place - 1, 0) : place + 2]
                self._retry(batch, fits, number, [*fits.poses[neighbours], by_header, np.eye(4)])
            if self._doubtful(fits, number):
                self._retry(batch, fits, number, self._search(batch.frames[number], start))
        for later, number in zip(numbers[:0:-1], numbers[-2::-1], strict=True):
            if self._doubtful(fits, number):
                self._retry(batch, fits, number, [fits.poses[later]])

        if len(placed := np.flatnonzero(fits.scores >= RULES.placed)):
            self._latest = fits.poses[placed[-1]]
        return fits

    def _doubtful(self, fits: Fits, number: int) -> bool:
        assert self.usual is not None
        return bool(fits.scores[number] < max(RULES.doubtful * self.usual, RULES.placed))

    def _retry(self, batch: Batch, fits: Fits, number: int, starts: Sequence[np.ndarray]) -> None:
        """Try those of the starts that lie apart from the frame's pose, and keep a clearly better optimum."""
        self._check()
        poses = np.array([fits.poses[number], *starts])
        poses = poses[self.template.distances_mm.distinct(poses, self.template.resolutions_mm[-1])][1:]
        if not len(poses):
            return
        others = self.template.fit(batch, np.full(len(poses), number), poses)
        best = int(others.scores.argmax())
        if others.scores[best] > max(RULES.better * fits.scores[number], RULES.placed):
            fits.put(number, others, best)

    def _search(self, frame: Volume, start: np.ndarray) -> list[np.ndarray]:
        """The best pose among all, and its rival, as ``register`` finds them."""
        template = self.template
        recipe = choose_recipe(template.masked, template.masked, Options())
        # The ascent that follows takes the last levels.
        recipe = replace(recipe, resolutions_mm=recipe.resolutions_mm[-2:])
        padding = "none" if template.scan.padding is None else template.scan.padding
        with template.workspace.scope():
            try:
                scan = examine(frame, "frame's", None, padding, template.scan.modality)
                pair = prepare_pair(template.workspace, template.masked, scan, recipe, self._check)
                prior = Prior(pair, pair.pose_of(template.motions_of(start, frame.ijk_to_ras)))
                match = find_match(prior, Progress())
            except InputError:  # A handful of counts is nothing to search in.
                return []
        found = (pair.fixed_to_moving(pose) for pose in (match.pose, match.rival) if pose is not None)
        return [template.poses_of(motion, frame.ijk_to_ras) for motion in found]

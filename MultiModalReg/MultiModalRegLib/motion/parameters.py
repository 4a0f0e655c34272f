"""Rigid motions as the numbers that fMRI tools exchange."""

import numpy as np

from ..geometry import motions as rigid

PARAMETERS = ("trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z")
"""The names of BIDS derivatives, as fMRIPrep writes them."""
HEAD_RADIUS_MM = 50.0


def six_parameters(motions: np.ndarray, centre_ras: np.ndarray) -> np.ndarray:
    """The shift of the centre along R, A and S in mm, and the turns about it in radians: first x, then y, then z."""
    r = motions[:, :3, :3]
    shifts = r @ centre_ras + motions[:, :3, 3] - centre_ras
    about_x, about_z = np.arctan2(r[:, 2, 1], r[:, 2, 2]), np.arctan2(r[:, 1, 0], r[:, 0, 0])
    about_y = np.arctan2(-r[:, 2, 0], np.hypot(r[:, 2, 1], r[:, 2, 2]))
    return np.column_stack([shifts, about_x, about_y, about_z]) + 0.0


def framewise_displacement(parameters: np.ndarray) -> np.ndarray:
    """Power's sum of the parameters' changes since the frame before, with turns as arcs. NaN for the first frame."""
    changes = np.abs(np.diff(parameters, axis=0))
    turns = np.minimum(changes[:, 3:], 2 * np.pi - changes[:, 3:])
    return np.concatenate([[np.nan], changes[:, :3].sum(axis=1) + HEAD_RADIUS_MM * turns.sum(axis=1)])


def filled(motions: np.ndarray, placed: np.ndarray) -> np.ndarray:
    """Each frame that is not placed takes a pose between the placed ones around it, or at an end the nearest one's."""
    known, gaps = np.flatnonzero(placed), np.flatnonzero(~placed)
    slots = np.searchsorted(known, gaps)
    before, after = known[np.maximum(slots - 1, 0)], known[np.minimum(slots, len(known) - 1)]
    shares = (gaps - before) / np.maximum(after - before, 1) * (after > before)
    result = motions.copy()
    twists = rigid.log(np.linalg.inv(motions[before]) @ motions[after])
    result[gaps] = motions[before] @ rigid.exp(shares[:, None] * twists)
    return result

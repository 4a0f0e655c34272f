"""What a motion job reads. The command line's flags and the manifest's columns both come from here."""

from ..registration.settings import Setting
from .arguments import series_help, structures_help

INTERPOLATION = Setting(
    "interpolation",
    "cubic",
    "Interpolation",
    "How the corrected series is interpolated. linear is smoother, and never overshoots.",
    choices=("cubic", "linear"),
)
MOTION_MASKS = {
    "mask": "Only the non-zero region of this volume counts in the frames. Draw it on the reference frame, if any.",
    "reference_mask": "Only the non-zero region of this volume counts in a reference that is another scan.",
    "rigidity_mask": "For the deformable model: the non-zero regions of this volume, in the reference, do not bend.",
}
MOTION_FILES = {
    "like": "The volume whose grid the corrected series gets. Default: the reference.",
    **MOTION_MASKS,
    "initial": "A transform from which to start registering the frames to a reference that is another scan.",
}
MOTION_STRUCTURES = {f"{role}_structure": role for role in MOTION_MASKS}
MOTION_CHOICES = {
    "series": "Which time series of a DICOM folder: a key that the command series lists. Or one key for each frame.",
    "reference_series": series_help("the reference"),
    "like_series": series_help("the scan of --like"),
    **{name: structures_help(role) for name, role in MOTION_STRUCTURES.items()},
}

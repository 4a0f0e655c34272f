"""What jobs read. The command line's flags and the manifest's columns both come from here."""

from dataclasses import dataclass

from ..registration.options import SETTINGS
from ..registration.settings import CheckedOptions, option

MASKS = {
    "fixed_mask": "Only the non-zero region of this volume counts in the fixed scan.",
    "moving_mask": "Only the non-zero region of this volume counts in the moving scan.",
    "rigidity_mask": "For the deformable model: the non-zero regions of this volume, in the fixed scan, do not bend.",
}
EXCLUSIONS = {
    "fixed_exclude": "The non-zero region of this volume, such as an implant, does not count in the fixed scan.",
    "moving_exclude": "The non-zero region of this volume, such as an implant, does not count in the moving scan.",
}
EVIDENCE = {
    "fixed_landmarks": "Points in the fixed scan, to measure the error by. They can lower the verdict.",
    "moving_landmarks": "The points in the moving scan that match --fixed-landmarks, by label or else by order.",
    "fixed_labels": "A label map, segmentation or RTSTRUCT of the fixed scan, for Dice and surface distances.",
    "moving_labels": "The structures of the moving scan that match --fixed-labels, by name or else by value.",
}
OPTIONAL_FILES = {
    **MASKS,
    **EXCLUSIONS,
    "initial": "A transform to start from, which may be a deformation. The search is then local unless told otherwise.",
    "fixed_steering_landmarks": "Three or more points in the fixed scan that give the start and pull a deformation.",
    "moving_steering_landmarks": "The points in the moving scan that match the fixed steering landmarks: "
    "with the same labels, or else in the same order.",
    **EVIDENCE,
}
EVALUATION_FILES = {
    "fixed": "The fixed scan. Motion, Jacobian and inverse consistency are then taken over its tissue.",
    "moving": "The moving scan. Only tissue that it covers then counts, and a report has pictures.",
    **EVIDENCE,
    "backward": "A registration of the same scans with fixed and moving swapped, for the inverse consistency.",
    "fixed_mask": "Take motion, Jacobian and inverse consistency over the non-zero region of this volume only.",
}


def structures_help(role: str) -> str:
    return (
        f"Which structures of --{role.replace('_', '-')} count, if that is an RTSTRUCT, a SEG or a label map: "
        "names or numbers, with semicolons between them. Default: all."
    )


def series_help(scan: str) -> str:
    return f"Which volume of a DICOM folder is {scan}: a key that the command series lists, or a series' UID."


_SCAN = "a DICOM folder, file or archive, or a volume file such as NIfTI, NRRD or MetaImage"
PAIR = {"fixed": f"The scan that stays in place: {_SCAN}.", "moving": f"The scan to align to FIXED: {_SCAN}."}
STRUCTURES = {f"{role}_structure": role for role in (*MASKS, *EXCLUSIONS)}
"""The choices that name structures in a mask's file, and that file's role."""
CHOICES = {
    "fixed_series": ("KEY", series_help("the fixed scan")),
    "moving_series": ("KEY", series_help("the moving scan")),
    **{name: ("NAMES", structures_help(role)) for name, role in STRUCTURES.items()},
    "coordinates": ("RAS|LPS", "The axes of point files that do not name their own, such as a CSV of x, y and z."),
}
EVALUATION_CHOICES = {
    name: CHOICES[name] for name in ("fixed_series", "moving_series", "fixed_mask_structure", "coordinates")
}


@dataclass(frozen=True)
class EvaluationOptions(CheckedOptions):
    tolerance_mm: str | float = option(
        "auto",
        "Tolerance",
        "How far apart landmarks and surfaces may be on average, in mm. auto is 3, or less for a small subject.",
        choices=("auto",),
        limits=(0.001, 1000),
    )
    device: str = option("auto", "Device", SETTINGS["device"].help, choices=SETTINGS["device"].choices)

"""What a pair job reads. The command line's flags and the manifest's columns both come from here."""

MASKS = {
    "fixed_mask": "Only the non-zero region of this volume counts in the fixed scan.",
    "moving_mask": "Only the non-zero region of this volume counts in the moving scan.",
    "rigidity_mask": "For deformable: the non-zero regions of this volume, in the fixed scan, do not bend.",
}
EXCLUSIONS = {
    "fixed_exclude": "The non-zero region of this volume, such as an implant, does not count in the fixed scan.",
    "moving_exclude": "The non-zero region of this volume does not count in the moving scan.",
}
OPTIONAL_FILES = {
    **MASKS,
    **EXCLUSIONS,
    "initial": "An ITK transform to start from. The search is then local unless told otherwise.",
    "fixed_landmarks": "Points in the fixed scan, to measure the error by. They do not steer the registration.",
    "moving_landmarks": "The matching points in the moving scan: with the same labels, or else in the same order.",
}
CHOICES = {
    "fixed_series": ("KEY", "Which volume of a DICOM folder is fixed: a key that the command series lists, or a UID."),
    "moving_series": ("KEY", "Which volume of a DICOM folder is moving."),
    "coordinates": ("RAS|LPS", "The axes of point files that do not name their own. A contradiction is refused."),
}

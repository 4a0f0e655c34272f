"""Transforms that ANTs and elastix really wrote, against their own mapping of points, and our exports in ANTs.

Needs antspyx and itk-elastix. The scans are oblique phantoms, right- and left-handed. Run it from the repository's
root, with that on PYTHONPATH.
"""

import re
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
from measures import print_table
from Testing.compute.fixtures import centred, deformation, motion
from trials import FLIP

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.boxes import blank
from MultiModalRegLib.geometry.matrices import map_points
from MultiModalRegLib.phantoms.torso import mr_ct_pair

SHAPE = (30, 28, 34)
RANDOM = np.random.default_rng(0)
BENT = deformation(reach_mm=14, step_mm=45)
ELASTIX_RUNS = {
    "translation": [("translation", {})],
    "Euler": [("rigid", {})],
    "Euler, ZYX": [("rigid", {"ComputeZYX": "true"})],
    "Euler, no direction cosines": [("rigid", {"UseDirectionCosines": "false"})],
    "similarity": [("rigid", {"Transform": "SimilarityTransform"})],
    "affine, log": [("affine", {"Transform": "AffineLogTransform"})],
    "affine, DTI": [("affine", {"Transform": "AffineDTITransform"})],
    "Euler, affine, B-spline": [("rigid", {}), ("affine", {}), ("bspline", {})],
    "recursive B-spline, added": [
        ("rigid", {}),
        ("bspline", {"Transform": "RecursiveBSplineTransform", "HowToCombineTransforms": "Add"}),
    ],
    "B-spline of order 1": [
        (
            "bspline",
            {
                "BSplineTransformSplineOrder": "1",
                "Metric": "AdvancedMeanSquares",
                "Registration": "MultiResolutionRegistration",
            },
        )
    ],
    "ITK's own file": [("rigid", {"ITKTransformOutputFileNameExtension": "h5"})],
}


def write_scans(folder, hands):
    torso, scans = mr_ct_pair(0, size=(56, 42, 50)).fixed, {}
    for seed, (role, hand, transform) in enumerate(zip(("fixed", "moving"), hands, (None, BENT), strict=True)):
        grid = blank(SHAPE, motion(seed, 5, 12) @ centred(SHAPE, (10.0 * hand, 11, 12)))
        voxels = mmr.resample(torso, transform, grid).array.astype(np.float32) + 1000
        mmr.write_volume(mmr.Volume(voxels, grid.ijk_to_ras), folder / f"{role}.nii.gz")
        scans[role] = mmr.read_volume(folder / f"{role}.nii.gz")
    return scans


def apart_mm(first, second):
    return np.linalg.norm(first - second, axis=1).max()


def by_ants(points, files, inverted=None):
    import ants
    import pandas

    table = pandas.DataFrame(points * FLIP, columns=list("xyz"))
    inverted = inverted or [False] * len(files)
    return ants.apply_transforms_to_points(3, table, list(map(str, files)), inverted)[list("xyz")].to_numpy() * FLIP


def with_ants(folder, scans, points):
    import ants

    images = [ants.image_read(str(folder / f"{role}.nii.gz")) for role in scans]
    settings = {
        "reg_iterations": (10, 5),
        "aff_iterations": (20, 10),
        "aff_shrink_factors": (2, 1),
        "aff_smoothing_sigmas": (1, 0),
    }
    found = ants.registration(*images, "SyN", outprefix=str(folder / "a"), **settings)
    warp, matrix = map(mmr.read_transform, found["fwdtransforms"])
    yield "ANTs: matrix and warp", apart_mm((matrix @ warp)(points), by_ants(points, found["fwdtransforms"]))
    back = mmr.read_transform(found["invtransforms"][1]) @ matrix.inverse()
    yield "ANTs: the inverse pair", apart_mm(back(points), by_ants(points, found["invtransforms"], [True, False]))
    found = ants.registration(*images, "SyN", outprefix=str(folder / "b"), write_composite_transform=True, **settings)
    for name in ("fwdtransforms", "invtransforms"):
        yield "ANTs: composites", apart_mm(mmr.read_transform(found[name])(points), by_ants(points, [found[name]]))
    linear = mmr.LinearTransform(BENT.matrix)
    centres = map_points(scans["fixed"].ijk_to_ras, RANDOM.integers(0, SHAPE[::-1], (200, 3)))
    for name, transform, where in (
        ("e.mat", linear, points),
        ("e.h5", BENT @ linear @ BENT, points),
        ("e.nii.gz", BENT @ linear @ BENT.inverse(), centres),
    ):
        mmr.write_transform(transform, folder / name, "ants", **scans)
        yield f"Our {name[1:]} in ANTs", apart_mm(transform(where), by_ants(where, [folder / name]))


def by_transformix(moving, files, folder):
    import itk

    result = itk.ParameterObject.New()
    result.ReadParameterFiles(files)
    itk.transformix_filter(
        moving,
        transform_parameter_object=result,
        fixed_point_set_file_name=str(folder / "points.txt"),
        output_directory=str(folder),
    )
    return np.loadtxt(re.findall(r"OutputPoint = \[(.*?)\]", (folder / "outputpoints.txt").read_text())) * FLIP


def plate_text(points):
    sources, targets = (" ".join(map(str, each.ravel())) for each in (points, BENT(points)))
    return (
        f'(Transform "SplineKernelTransform")\n(NumberOfParameters {points.size})\n(TransformParameters {targets})\n'
        f'(FixedImageLandmarks {sources})\n(SplineKernelType "ThinPlateSpline")\n(SplineRelaxationFactor 2)\n'
    )


def with_elastix(folder, scans, points):
    import itk

    fixed, moving = (itk.imread(str(folder / f"{role}.nii.gz"), itk.F) for role in scans)
    np.savetxt(folder / "points.txt", points * FLIP, header=f"point\n{len(points)}", comments="")
    for number, (name, stages) in enumerate(ELASTIX_RUNS.items()):
        settings, out = itk.ParameterObject.New(), folder / f"elastix{number}"
        out.mkdir()
        for kind, changes in stages:
            stage = settings.GetDefaultParameterMap(kind, 1, 80.0)
            quick = {
                "MaximumNumberOfIterations": "10",
                "NumberOfSpatialSamples": "500",
                "RequiredRatioOfValidSamples": "0.01",
            }
            for key, value in (quick | changes).items():
                stage[key] = [value]
            settings.AddParameterMap(stage)
        itk.elastix_registration_method(
            fixed, moving, parameter_object=settings, output_directory=str(out), log_to_file=True
        )
        files = [str(out / f"TransformParameters.{stage}.txt") for stage in range(len(stages))]
        theirs, starts = by_transformix(moving, files, folder), points
        if "cosines" in name:  # Its points are in the scans' upright spaces.
            uprights = [np.diag([*scan.spacing_mm * FLIP, 1]) for scan in scans.values()]
            for upright, scan in zip(uprights, scans.values(), strict=True):
                upright[:3, 3] = scan.ijk_to_ras[:3, 3]
            starts, theirs = (
                map_points(scan.ijk_to_ras @ np.linalg.inv(upright), each)
                for scan, upright, each in zip(scans.values(), uprights, (points, theirs), strict=True)
            )
        yield f"elastix: {name}", apart_mm(mmr.read_transform(files[-1], **scans)(starts), theirs)
    own = r"^\((Transform|NumberOfParameters|TransformParameters) .*"
    common = re.sub(own, "", (folder / "elastix0/TransformParameters.0.txt").read_text(), flags=re.MULTILINE)
    (folder / "plate.txt").write_text(common + plate_text(points[:12]))
    theirs = by_transformix(moving, [str(folder / "plate.txt")], folder)
    yield "elastix: thin-plate spline", apart_mm(mmr.read_transform(folder / "plate.txt")(points), theirs)


def main():
    worst = {}
    for hands, check in product(((1, -1), (-1, 1)), (with_ants, with_elastix)):
        with tempfile.TemporaryDirectory() as name:
            scans = write_scans(Path(name), hands)
            points = map_points(scans["fixed"].ijk_to_ras, RANDOM.uniform(0, np.subtract(SHAPE[::-1], 1), (200, 3)))
            for case, missed_mm in check(Path(name), scans, points):
                worst[case] = max(missed_mm, worst.get(case, 0))
    print_table(["Case", "Largest distance (mm)"], [(case, f"{missed_mm:.1g}") for case, missed_mm in worst.items()])


if __name__ == "__main__":
    main()

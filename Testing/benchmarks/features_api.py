"""The features through the Python API, beside SimpleITK."""

from functools import partial

import numpy as np
from workloads import MODELS

import MultiModalRegLib as mmr
from MultiModalRegLib.mosaicing.options import MOSAIC_SETTINGS
from MultiModalRegLib.phantoms.torso import phantom_pair
from MultiModalRegLib.registration.options import SETTINGS
from MultiModalRegLib.transforms.sampling import displacements


def time_engine(times, load, peer, thorough):
    """``peer`` is the module ``peer_simpleitk`` or None. Unless ``thorough``, large sizes skip the slowest work."""
    add = partial(_add, times, load)
    fixed, moving, device = load.fixed, load.moving, load.device
    small = thorough or load.name in ("tiny", "medium")
    results = {
        model: add(f"register {model}", partial(mmr.register, fixed, moving, model=model, device=device), load.accuracy)
        for model in MODELS
    }
    if None in results.values():
        return
    linear, bent = results["rigid"].transform, results["deformable"].transform
    bending = np.linalg.inv(bent.matrix) @ bent
    add(
        "invert",
        partial(displacements, bending.inverse(), bent.domain, device),
        peer=peer and peer.inverting(bending, bent.domain),
    )
    for name, transform, kind, quick in (
        ("linear", linear, "linear", True),
        ("labels", linear, "labels", True),
        ("cubic", linear, "cubic", small),
        ("deformable", bent, "linear", small),
    ):
        work = partial(mmr.resample, moving, transform, fixed, interpolation=kind, device=device)
        add(
            f"resample {name}",
            work,
            peer=peer and quick and peer.resampling(moving, transform, fixed, kind, load.folder),
        )
    if thorough or load.name != "tenfold":
        add("jacobian", partial(mmr.jacobian, bent, fixed, device=device))
    for model in ("rigid", "deformable") if thorough or load.name != "tenfold" else ("rigid",):
        add(f"report {model}", partial(mmr.write_report, results[model], fixed, moving, load.folder / "report.html"))
    if peer:
        add("export linear", partial(linear.save, load.folder / "linear.h5"))
        add("export deformable", partial(bent.save, load.folder / "bent.h5"))
        add("read deformable", partial(mmr.read_transform, load.folder / "bent.h5"))
    if load.view_spacing_mm:
        mosaic = add("mosaic", partial(mmr.mosaic, load.views.views, device=device), load.mosaic_accuracy)
        if mosaic:
            add("compound", mosaic.compound)


def time_files(times, load, peer, thorough):
    for suffix in ("nrrd", "nii.gz") if thorough or load.name != "tenfold" else ("nrrd",):
        path = load.folder / f"fixed.{suffix}"
        theirs = peer.writing(load.fixed, load.folder / f"peer.{suffix}")
        _add(times, load, f"write .{suffix}", partial(mmr.write_volume, load.fixed, path), peer=theirs)
        _add(times, load, f"read .{suffix}", partial(mmr.read_volume, path), peer=peer.reading(path))
    if load.name != "tenfold":
        _time_dicom(times, load, peer)


def _time_dicom(times, load, peer):
    from reading import read_with_simpleitk, scanner

    folder = scanner.save(scanner.series(load.fixed.array), load.folder / "dicom")
    series = _add(
        times, load, "read DICOM", partial(mmr.read_volume, folder), peer=partial(read_with_simpleitk, folder)
    )
    work = partial(mmr.write_dicom_series, series, load.folder / "derived", fixed=series, moving=series)
    _add(times, load, "write DICOM", work)


def time_metrics(times, load):
    """On two CTs, which every metric can align."""
    pair = phantom_pair("ct", "ct", seed=load.seed, size=load.fixed.size, shift_mm=30, degrees=10)

    def note(result):
        return f"{pair.error_mm(result.transform):.1f} mm {result.verdict}"

    for metric in SETTINGS["metric"].choices:
        for model in MODELS:
            settings = {"model": model, "metric": metric, "device": load.device}
            if _allowed(mmr.Options, settings):
                times.add(metric, model, partial(mmr.register, pair.fixed, pair.moving, **settings), note)


def time_mosaics(times, blends, load):
    views = load.views.views
    for metric in MOSAIC_SETTINGS["metric"].choices:
        for strategy in MOSAIC_SETTINGS["strategy"].choices:
            settings = {"strategy": strategy, "metric": metric, "device": load.device}
            if metric != "voxel-ncc" and _allowed(mmr.MosaicOptions, settings):
                times.add(metric, strategy, partial(mmr.mosaic, views, **settings), load.mosaic_accuracy)
    bending = partial(mmr.mosaic, views, model="deformable", device=load.device)
    times.add("lncc, deformable", "simultaneous", bending, load.mosaic_accuracy)
    mosaic = mmr.mosaic(views, device=load.device)
    for blend in MOSAIC_SETTINGS["blend"].choices:
        blends.add(load.title, blend, partial(mosaic.compound, blend))


def _allowed(options, settings):
    try:
        options(**settings)
    except mmr.InputError:
        return False
    return True


def _add(times, load, row, work, note=None, peer=None):
    return times.add(row, load.title, work, note, peer)

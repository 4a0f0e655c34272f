"""Multi-modal registration of medical volumes.

World coordinates are RAS millimetres. Arrays are indexed ``[k, j, i]``. A transform maps fixed to moving points.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from .classic.constants import ClassicConstants as ClassicConstants
    from .classic.passes import classic_nodes as classic_nodes
    from .classic.passes import classic_passes as classic_passes
    from .compute import configure as configure
    from .compute import select_device as select_device
    from .errors import Cancelled as Cancelled
    from .errors import DeviceError as DeviceError
    from .errors import InputError as InputError
    from .geometry.volume import Volume as Volume
    from .io import list_series as list_series
    from .io import read_volume as read_volume
    from .io import write_volume as write_volume
    from .io.dicom.derived import write_dicom_series as write_dicom_series
    from .io.undo import read_undo as read_undo
    from .io.undo import write_undo as write_undo
    from .masks.ellipses import ellipse_mask as ellipse_mask
    from .masks.regions import clipped as clipped
    from .masks.regions import excluding as excluding
    from .mosaicing.calibration import calibrate_probe as calibrate_probe
    from .mosaicing.options import MosaicOptions as MosaicOptions
    from .mosaicing.pipeline import mosaic as mosaic
    from .mosaicing.result import Mosaic as Mosaic
    from .registration.options import Options as Options
    from .registration.pipeline import register as register
    from .registration.result import Result as Result
    from .registration.result import Verdict as Verdict
    from .report.mosaic import write_mosaic_report as write_mosaic_report
    from .report.registration import write_report as write_report
    from .report.studies import write_study as write_study
    from .studies.capture import capture_range as capture_range
    from .studies.landscapes import landscape as landscape
    from .studies.mosaic_landscapes import mosaic_landscape as mosaic_landscape
    from .transforms.base import Transform as Transform
    from .transforms.deformable import DeformableTransform as DeformableTransform
    from .transforms.deformable import jacobian as jacobian
    from .transforms.dicom_files import write_dicom_registration as write_dicom_registration
    from .transforms.files import read_transform as read_transform
    from .transforms.linear import LinearTransform as LinearTransform
    from .transforms.resampling import resample as resample

# Names load on first use, so that Slicer's start-up and ``--help`` do not pay for the engine.
_HOMES = {
    "Cancelled": "errors",
    "ClassicConstants": "classic.constants",
    "DeformableTransform": "transforms.deformable",
    "DeviceError": "errors",
    "InputError": "errors",
    "LinearTransform": "transforms.linear",
    "Mosaic": "mosaicing.result",
    "MosaicOptions": "mosaicing.options",
    "Options": "registration.options",
    "Result": "registration.result",
    "Transform": "transforms.base",
    "Verdict": "registration.result",
    "Volume": "geometry.volume",
    "calibrate_probe": "mosaicing.calibration",
    "capture_range": "studies.capture",
    "classic_nodes": "classic.passes",
    "classic_passes": "classic.passes",
    "clipped": "masks.regions",
    "configure": "compute",
    "ellipse_mask": "masks.ellipses",
    "excluding": "masks.regions",
    "jacobian": "transforms.deformable",
    "landscape": "studies.landscapes",
    "list_series": "io",
    "mosaic": "mosaicing.pipeline",
    "mosaic_landscape": "studies.mosaic_landscapes",
    "read_transform": "transforms.files",
    "read_undo": "io.undo",
    "read_volume": "io",
    "register": "registration.pipeline",
    "resample": "transforms.resampling",
    "select_device": "compute",
    "write_dicom_registration": "transforms.dicom_files",
    "write_dicom_series": "io.dicom.derived",
    "write_mosaic_report": "report.mosaic",
    "write_report": "report.registration",
    "write_study": "report.studies",
    "write_undo": "io.undo",
    "write_volume": "io",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = import_module(f".{_HOMES[name]}", __name__)
    return getattr(home, name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

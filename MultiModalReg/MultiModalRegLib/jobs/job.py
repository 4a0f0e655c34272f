"""What the command line and a batch need of a job."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..compute.progress import Progress


@dataclass(frozen=True)
class Outcome:
    """How a job ended, as plain data."""

    verdict: str
    """A verdict, or ``error`` if there is no result."""
    reasons: Sequence[str]
    figures: Mapping[str, float | str] = field(default_factory=dict)
    """Columns of a batch's summary."""
    written: Sequence[str] = ()
    """The roles of the outputs that were written."""


@dataclass(frozen=True)
class Job(ABC):
    """Work from files to files. Each file has a role, such as ``fixed`` or ``report``."""

    inputs: Mapping[str, Path]
    outputs: Mapping[str, Path]

    @property
    def output_folders(self) -> list[Path]:
        return [path for role, path in self.outputs.items() if role == "dicom_series"]

    @property
    def output_names(self) -> list[str]:
        return [path.name for path in self.outputs.values()]

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """All that decides the result, apart from the content of the inputs, as JSON can hold it."""

    @abstractmethod
    def run(self, progress: Progress) -> Outcome:
        """Do the work, then replace the outputs: all of them, or none."""

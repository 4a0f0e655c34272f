"""What the command line and a batch need of a job."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..compute.progress import Progress
from .failures import one_line, public_line


@dataclass(frozen=True)
class Outcome:
    """How a job ended, as plain data."""

    verdict: str
    """A verdict, or ``error`` if there is no result."""
    reasons: Sequence[str]
    """For pages that are passed on, so they name no file."""
    figures: Mapping[str, float | str] = field(default_factory=dict)
    """Columns of a batch's summary."""
    written: Sequence[str] = ()
    """The roles of the outputs that were written."""
    private_reasons: Sequence[str] = ()
    """The reasons with the names of files, where those help."""
    thumbnail: str = ""
    """A small picture of the result, as a data URI."""
    details: Sequence[str] = ()
    """Further lines for a terminal."""

    @classmethod
    def of_error(cls, error: BaseException, inputs: Mapping[str, Path] | None = None) -> "Outcome":
        return cls("error", [public_line(error, inputs or {})], private_reasons=[one_line(error)])

    @property
    def full_reasons(self) -> Sequence[str]:
        """For the user alone: in the terminal, and in a batch's table."""
        return self.private_reasons or self.reasons


@dataclass(frozen=True)
class Job(ABC):
    """Work from files to files. Each file has a role, such as ``fixed`` or ``report``.

    A subclass gives each of its own fields a default.
    """

    inputs: Mapping[str, Path]
    outputs: Mapping[str, Path]
    title: str = field(default="", kw_only=True)
    """What the user wants the report to be called."""
    summarised: bool = field(default=False, kw_only=True)
    """Whether a batch's summary wants all figures and a thumbnail."""

    @property
    def output_folders(self) -> list[Path]:
        return [path for role, path in self.outputs.items() if role == "dicom_series"]

    @property
    def output_names(self) -> list[str]:
        return [path.name for path in self.outputs.values()]

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """All that decides the result, apart from the content of the inputs, as JSON can hold it."""

    def chosen_settings(self) -> list[str]:
        """The names of the settings that are not at their defaults."""
        defaults = type(self)(self.inputs, self.outputs).settings()
        return [name for name, value in self.settings().items() if value != defaults.get(name)]

    @abstractmethod
    def run(self, progress: Progress) -> Outcome:
        """Do the work, then replace the outputs: all of them, or none."""

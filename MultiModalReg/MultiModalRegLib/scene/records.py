"""What a result's transform node says about its registration. It is saved with the scene."""

import json
from dataclasses import asdict, dataclass, field

from ..errors import InputError
from ..registration.result import Result
from .nodes import Node, quoted

RECORD_ATTRIBUTE = "MultiModalReg.Result"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Record:
    verdict: str
    reasons: list[str]
    options: dict[str, str | float] = field(default_factory=dict)
    metric: str = ""
    device: str = ""
    """A sentence that says which device ran it, and why."""
    seconds: float = 0.0
    convergence: list[tuple[str, list[float]]] = field(default_factory=list)
    """Each stage's name, and its metric after each step."""
    moving_mask_centre: list[float] | None = None
    """Where the moving mask was in the world, if it lay on the volume at its start."""

    @classmethod
    def of(cls, result: Result, moving_mask_centre: list[float] | None) -> "Record":
        return cls(
            str(result.verdict),
            list(result.reasons),
            asdict(result.options),
            result.metric,
            result.device_reason,
            result.seconds,
            [(stage.name, [float(f"{value:.6g}") for value in stage.values]) for stage in result.convergence],
            moving_mask_centre,
        )

    def write(self, node: Node) -> None:
        node.SetAttribute(RECORD_ATTRIBUTE, json.dumps({"version": FORMAT_VERSION, **asdict(self)}))


def read_record(node: Node) -> Record:
    try:
        content = json.loads(node.GetAttribute(RECORD_ATTRIBUTE) or "")
        if content.pop("version") <= FORMAT_VERSION:
            return Record(**content)
    except (ValueError, TypeError, KeyError, AttributeError):
        raise InputError(f"{quoted(node)} holds no readable result of MultiModalReg.") from None
    raise InputError(f"{quoted(node)} was made by a newer MultiModalReg. Update the extension to see its verdict.")

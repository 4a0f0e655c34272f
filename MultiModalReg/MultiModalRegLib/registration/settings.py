"""How options are declared and checked. The API, the command line, manifests and the panel all read them this way."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from numbers import Real
from typing import Any, Self

from ..errors import InputError


@dataclass(frozen=True)
class Setting:
    """What one option accepts: any of ``choices`` and, if ``limits`` is given, any number between those two."""

    name: str
    default: str | float
    label: str
    help: str
    choices: tuple[str, ...] = ()
    limits: tuple[float, float] | None = None
    aliases: Mapping[str, str] = field(default_factory=dict, hash=False)
    """Other words for choices, in lower case. They are accepted in any case."""

    def checked(self, value: object) -> str | float:
        """The value as the option holds it. Numbers may come as text."""
        if isinstance(value, str):
            value = self.aliases.get(value.lower(), value)
        elif value is None and "none" in self.choices and self.default == "none":
            value = "none"
        if isinstance(value, str) and value in self.choices:
            return value
        accepted = [repr(choice) for choice in self.choices]
        if self.limits:
            low, high = self.limits
            span = "" if math.isinf(low) else f" from {low:g} {'on' if math.isinf(high) else f'to {high:g}'}"
            accepted.append(f"a number{span}")
            try:
                number = float(value) if isinstance(value, str | Real) and not isinstance(value, bool) else math.nan
            except ValueError:
                number = math.nan
            if low <= number <= high and math.isfinite(number):
                return number
        raise InputError(f"{self.name} must be {' or '.join(accepted)}, not {value!r}.")


def option(default: str | float, label: str, help: str, **accepts: Any) -> Any:
    return field(default=default, metadata={"label": label, "help": help, **accepts})


@dataclass(frozen=True)
class CheckedOptions:
    """The base of a frozen dataclass whose fields are all made by ``option``. It checks each value."""

    def __post_init__(self) -> None:
        for name, setting in self.settings().items():
            object.__setattr__(self, name, setting.checked(getattr(self, name)))

    @classmethod
    @cache
    def settings(cls) -> dict[str, Setting]:
        return {each.name: Setting(each.name, each.default, **each.metadata) for each in fields(cls)}  # type: ignore[arg-type]

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        if unknown := sorted(keywords.keys() - cls.settings().keys()):
            raise InputError(f"There is no option {unknown[0]!r}. The options are {', '.join(cls.settings())}.")
        return cls(**keywords)

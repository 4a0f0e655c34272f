"""Flags that several commands share."""

from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace, _ActionsContainer
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..jobs.arguments import CHOICES, PAIR, STRUCTURES
from ..registration.options import Setting


class Listing(Action):
    """Lets a flag that takes a list, with semicolons, be repeated too."""

    def __call__(self, parser: ArgumentParser, namespace: Namespace, values: Any, flag: str | None = None) -> None:
        earlier = getattr(namespace, self.dest)
        setattr(namespace, self.dest, values if earlier is None else f"{earlier};{values}")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def path(text: str) -> Path:
    if not text:
        raise ArgumentTypeError("the name is empty")
    return Path(text).expanduser()


def add_pair(parser: ArgumentParser) -> None:
    for role, text in PAIR.items():
        parser.add_argument(role, metavar=role.upper(), type=path, help=text)


def add_settings(parser: ArgumentParser, settings: Iterable[Setting], title: str = "settings") -> None:
    """One flag for each setting. Those not typed are None, so that the defaults stay in one place."""
    group = parser.add_argument_group(title)
    for setting in settings:
        accepted = "|".join([*setting.choices, *["NUMBER"] * bool(setting.limits)])
        text = f"{setting.help} Default: {setting.default}.".replace("%", "%%")
        group.add_argument(flag(setting.name), type=partial(_checked, setting), metavar=accepted, help=text)
    group.add_argument("--threads", type=int, metavar="N", help="CPU threads. Default: all that the process may use.")


def add_choices(group: Any, names: Iterable[str]) -> None:
    for name in names:
        metavar, text = CHOICES[name]
        group.add_argument(flag(name), metavar=metavar, help=text, action=Listing if name in STRUCTURES else "store")


def add_overwrite(parser: ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="Replace existing outputs. Inputs are never replaced.")


def add_title(group: _ActionsContainer) -> None:
    text = "A name for the case, to head the report. Reports show no file's name."
    group.add_argument("--title", metavar="TEXT", default="", help=text)


def given(arguments: Namespace, names: Iterable[str]) -> dict[str, Any]:
    """The values of those of ``names`` that were typed."""
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def _checked(setting: Setting, text: str) -> str | float:
    try:
        return setting.checked(text)
    except InputError as error:
        raise ArgumentTypeError(str(error).removesuffix(".")) from None

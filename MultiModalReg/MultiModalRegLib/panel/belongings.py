"""Masks, followers and landmarks belong to a volume. Folded away, they would pass unseen to the next one."""

from collections.abc import Sequence

from ..scene.nodes import quoted
from ..scene.parameters import Parameters


class Belongings:
    """``entries`` name the parameters whose nodes go with the one called ``volume``."""

    def __init__(self, parameters: Parameters, volume: str, entries: Sequence[str]) -> None:
        self._parameters, self._volume, self._entries = parameters, volume, entries

    def note_run(self) -> None:
        for name in (self._volume, *self._entries):
            self._parameters.set_nodes(f"last.{name}", self._parameters.nodes(name))

    def release(self) -> str:
        """Unchoose what the last run used with another volume than the present one. Returns what to tell the user."""
        parameters, released = self._parameters, []
        if parameters.chosen(self._volume) in (None, parameters.chosen(f"last.{self._volume}")):
            return ""
        for name in self._entries:
            chosen, used = parameters.nodes(name), parameters.nodes(f"last.{name}")
            if used:
                released += [quoted(node) for node in chosen if node in used]
                parameters.set_nodes(name, [node for node in chosen if node not in used])
                parameters.set_nodes(f"last.{name}", [])
        listed = ", ".join(dict.fromkeys(released))
        return listed and f"No longer chosen, as they went with the earlier {self._volume} volume: {listed}."

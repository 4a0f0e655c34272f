"""Pairing two lists of landmarks."""

from collections.abc import Sequence


def partners(fixed: Sequence[str], moving: Sequence[str]) -> list[int]:
    """The order in which the moving points match the fixed: by label if both have the same distinct ones."""
    places = {label: n for n, label in enumerate(moving)}
    if len(fixed) == len(moving) == len(places) and set(fixed) == places.keys():
        return [places[label] for label in fixed]
    return list(range(len(moving)))

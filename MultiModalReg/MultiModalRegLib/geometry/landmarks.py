"""Pairing two lists of landmarks."""

import re
import unicodedata
from collections.abc import Callable, Sequence

from ..errors import InputError

_MOST_NAMED = 3


def partners(fixed: Sequence[str], moving: Sequence[str]) -> list[int]:
    """The order in which the moving points match the fixed.

    They pair by label if both lists have the same distinct labels, whatever their case and separators. Otherwise they
    pair by order, unless their labels say that the orders differ.
    """
    in_order = list(range(len(moving)))
    if len(fixed) != len(moving):
        return in_order
    by_label = _matched(fixed, moving, str) or _matched(fixed, moving, _plain)
    if by_label:
        return by_label
    first, second = ([_plain(label) for label in labels] for labels in (fixed, moving))
    shared = set(first) & set(second) - {""}
    misplaced = any(a != b and {a, b} & shared for a, b in zip(first, second, strict=True))
    # Slicer's own labels are the list's name and a number.
    by_number = _matched(fixed, moving, _final_number)
    if misplaced or (by_number and by_number != in_order):
        labels = zip([*fixed, *moving], first + second, strict=True)
        odd = [repr(label) for label, key in labels if (first.count(key), second.count(key)) != (1, 1)]
        more = " and others" if len(odd) > _MOST_NAMED else ""
        raise InputError(
            "The two lists of landmarks are in different orders, and some labels have no one partner: "
            f"{', '.join(odd[:_MOST_NAMED])}{more}. Give each pair a label of its own, the same in both lists.",
            public="The two lists of landmarks are in different orders, and their labels do not match.",
        )
    return in_order


def _matched(fixed: Sequence[str], moving: Sequence[str], key: Callable[[str], str]) -> list[int] | None:
    places = {key(label): n for n, label in enumerate(moving)}
    keys = [key(label) for label in fixed]
    return [places[label] for label in keys] if len(places) == len(moving) and set(keys) == places.keys() else None


def _plain(label: str) -> str:
    """The same for "Left_eye 01" and "left eye-1"."""
    words = re.findall(r"\d+|[^\W\d_]+|[^\w\s.\-]", unicodedata.normalize("NFKC", label).casefold())
    return " ".join(word.lstrip("0") or "0" for word in words)


def _final_number(label: str) -> str:
    last = _plain(label).rpartition(" ")[2]
    return last if last.isdigit() else ""

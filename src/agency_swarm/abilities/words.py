"""Rank texts by the words that they share with another."""

import math
import re
from collections import Counter
from collections.abc import Iterable

_WORD = re.compile(r"[^\W_]+")


def words_of(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


class WordIndex:
    def __init__(self, texts: Iterable[str]) -> None:
        self._weights: dict[str, list[tuple[int, float]]] = {}
        for position, text in enumerate(texts):
            for word, weight in _unit_vector(text).items():
                self._weights.setdefault(word, []).append((position, weight))

    def nearest(self, text: str, most: int, least: float = 0) -> list[int]:
        """Return the positions whose word counts have a cosine of `least` or more, best first."""
        cosines: dict[int, float] = {}
        for word, weight in _unit_vector(text).items():
            for position, other in self._weights.get(word, ()):
                cosines[position] = cosines.get(position, 0) + weight * other
        near = [position for position, cosine in cosines.items() if cosine >= least - 1e-9]
        return sorted(near, key=lambda position: (-cosines[position], position))[:most]


def _unit_vector(text: str) -> dict[str, float]:
    counts = Counter(words_of(text))
    length = math.hypot(*counts.values())
    return {word: count / length for word, count in counts.items()}

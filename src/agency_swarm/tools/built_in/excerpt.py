"""Output of any length, in bounded memory."""

_KEPT = 50_000


class Excerpt:
    """Keeps the start and the end, where a command says what it does and how that went."""

    def __init__(self, text: str = "") -> None:
        self._start = self._end = ""
        self._length = 0
        self.add(text)

    def add(self, text: str) -> None:
        room = _KEPT - len(self._start)
        self._start += text[:room]
        self._end = (self._end + text[room:])[-_KEPT:]
        self._length += len(text)

    def __str__(self) -> str:
        missing = self._length - len(self._start) - len(self._end)
        gap = f"\n[{missing:,} characters left out]\n" if missing > 0 else ""
        return f"{self._start}{gap}{self._end}".rstrip()

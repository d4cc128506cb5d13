"""Tables of text, for the terminal and the reports alike."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class TextTable:
    title: str
    headings: list[str]
    rows: list[list[str]]

    def __str__(self) -> str:
        lines = [self.headings, *self.rows]
        first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
        aligned = (
            "  ".join([name.ljust(first), *map(str.rjust, cells, widths, strict=True)])
            for name, *cells in lines
        )
        return "\n".join([self.title, *aligned])


def percent(shares: Iterable[float | None]) -> list[str]:
    return ["-" if share is None else f"{100 * share:.1f}" for share in shares]

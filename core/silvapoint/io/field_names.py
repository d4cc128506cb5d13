"""Give fields names that a format can hold."""

from collections.abc import Callable, Iterable


def printable(name: str) -> str:
    """``name`` without the control characters that would break a header, and never empty."""
    return "".join(letter if letter.isprintable() else "_" for letter in name) or "field"


def names_in_file(
    names: Iterable[str], spell: Callable[[str], str] = printable, reserved: Iterable[str] = "xyz"
) -> dict[str, str]:
    """Each of ``names`` as a format would ``spell`` it, numbered if that is taken or reserved."""
    spelled = {name: spell(name) for name in names}
    taken = set(reserved)
    # Names that need no change choose first.
    for name in sorted(spelled, key=lambda name: spelled[name] != name):
        wanted, number = spelled[name], 1
        while spelled[name] in taken:
            number += 1
            spelled[name] = f"{wanted}_{number}"
        taken.add(spelled[name])
    return spelled

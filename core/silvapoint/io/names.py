"""Compare names that people typed, such as those of species, sites, files and fields."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

# The soft hyphen, zero-width space, word joiner and byte-order mark come along with pasted text.
_INVISIBLE = re.compile("[\u00ad\u200b\u2060\ufeff]")


def tidy_name(name: str) -> str:
    """``name`` as it looks: with composed accents, and one plain space between its words."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", name)).split())


def name_key(name: str) -> str:
    """What the spellings of one name share. Case and spacing do not count, but accents do."""
    return tidy_name(unicodedata.normalize("NFKD", name).casefold())


def unify_spelling(names: Iterable[str]) -> list[str]:
    """``names``, each tidied and in the commonest of its spellings."""
    names = list(names)
    tidied = {name: tidy_name(name) for name in set(names)}
    commonest: dict[str, str] = {}
    for spelling, _ in Counter(tidied[name] for name in names).most_common():
        commonest.setdefault(name_key(spelling), spelling)
    unified = {name: commonest[name_key(spelling)] for name, spelling in tidied.items()}
    return [unified[name] for name in names]

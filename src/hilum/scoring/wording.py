"""How intervals, ranges and lists are written for people."""

from collections.abc import Iterable, Sequence

MOST_DECIMALS = 10


def format_interval(
    ends: Sequence[float] | None, decimals: int = 3, *, joint: str = " to ", sign: str = "-"
) -> str:
    """Write both ends, with more decimals where they would otherwise read as one number."""
    if ends is None:
        return "none"
    low, high = ends
    distinguishing = (n for n in range(decimals, MOST_DECIMALS) if round(low, n) != round(high, n))
    form = f"{sign}.{next(distinguishing, decimals)}f"
    return f"{low:{form}}{joint}{high:{form}}"


def format_range(values: Iterable[float], form: str = "g") -> str:
    """Write the lowest and the highest value, or the one value if they are the same."""
    ordered = sorted(values)
    return " to ".join(dict.fromkeys(f"{end:{form}}" for end in (ordered[0], ordered[-1])))


def join_words(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))

"""Small pieces of the messages and summaries."""

from collections.abc import Collection, Hashable, Iterable
from difflib import get_close_matches
from itertools import islice


def counted(number: float, noun: str) -> str:
    """'1 row', '1,200 rows'."""
    return f"{int(number):,} {noun}{'' if number == 1 else 's'}"


def listed(names: Collection[Hashable], most: int = 12, *, quote: bool = False) -> str:
    """Names joined by commas, cut short where there are many."""
    shown = ", ".join(map(repr if quote else str, islice(names, most)))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def suggestion(name: Hashable, known: Iterable[Hashable]) -> str:
    """A question that offers the known name nearest to a mistyped one, or nothing."""
    spelled = {str(other).casefold(): other for other in islice(known, 50_000)}
    close = get_close_matches(str(name).casefold(), spelled, 1)
    return f" Did you mean {spelled[close[0]]!r}?" if close else ""


def check_choice(argument: str, value: object, choices: Collection[Hashable]) -> None:
    if value not in choices:
        raise ValueError(f"{argument}={value!r} is not one of {listed(choices, quote=True)}.")

"""Phrases that messages in every layer share."""

import difflib
import signal
from collections.abc import Collection, Iterable, Sequence


def closest(word: str, choices: Iterable[str]) -> str | None:
    """
    >>> closest("rign", ["ring", "star"]), closest("torus", ["ring", "mesh"])
    ('ring', None)
    """
    return next(iter(difflib.get_close_matches(word, list(choices), n=1)), None)


def suggest(word: str, choices: Collection[str]) -> str:
    close = closest(word, choices)
    return f"did you mean {close!r}?" if close else f"choose from {', '.join(sorted(choices))}"


def first_of(shown: Sequence[str], total: int) -> str:
    """List the first few of `total` items.

    >>> first_of(["a", "b"], 2), first_of(["a", "b"], 1002)
    ('a, b', 'a, b and 1,000 more')
    """
    more = total - len(shown)
    return ", ".join(shown) + (f" and {more:,} more" if more > 0 else "")


def shortened(text: str, longest: int) -> str:
    """Cut out the middle, since paths and labels differ most at their ends.

    >>> shortened("small-world:2", 8)
    'sma…ld:2'
    """
    half = longest // 2
    return text if len(text) <= longest else f"{text[: half - 1]}…{text[-half:]}"


def fate(exit_status: int) -> str:
    """How a process ended. Real-time signals have no names.

    >>> fate(3), fate(-15), fate(-40)
    ('exited with status 3', 'was killed by SIGTERM', 'was killed by signal 40')
    """
    if exit_status >= 0:
        return f"exited with status {exit_status}"
    names = {member.value: member.name for member in signal.Signals}
    return f"was killed by {names.get(-exit_status, f'signal {-exit_status}')}"

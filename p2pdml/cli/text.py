"""Users' text on its way to a terminal."""

import re

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    r"""Spell out control characters, so that a name stays text on one line.

    >>> print(printable("red\x1b[31m\nalert"))
    red\x1b[31m\nalert
    """
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)

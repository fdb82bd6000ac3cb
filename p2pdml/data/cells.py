"""What the text in one cell, or one column's name, means."""

import math
import re
import unicodedata
from collections.abc import Sequence

from p2pdml.errors import InputError
from p2pdml.options.data import DataOptions, listed
from p2pdml.wording import closest, first_of

# Features are float32.
LARGEST = 3e38
DECIMAL_MARKS = {"auto": None, "point": ".", "comma": ","}

MISSING = frozenset(
    {"", "?", "na", "n/a", "n.a", "n.a.", "nan", "null", "<na>", "\\n"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
# These can be classes, so they mean "missing" only among numbers.
NO_NUMBER = MISSING | {"none", "-", "--", ".", "\N{EN DASH}", "\N{EM DASH}"}

_MOST_QUOTED = 12
_CURRENCY = "$€£¥₹"
_PLAIN = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?)", re.IGNORECASE)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([, '\u2019]\d{2,3})*[, '\u2019]\d{3}(\.\d*)?")
_SWAP_MARKS = str.maketrans(",.", ".,")
_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")


def tidy(text: str) -> str:
    """Undo differences that nobody sees: padding, and other encodings of the same letters."""
    return unicodedata.normalize("NFKC", text).strip(" \t\r\n\0\ufeff\u200b")


def name_key(name: str) -> str:
    return " ".join(tidy(name).casefold().replace("_", " ").split())


def number(text: str, decimal: str | None = ".") -> float | None:
    """Return the value, NaN if it is missing, or None if `text` is no number.

    While the decimal mark is unknown, a comma could mean two things, and is refused.

    >>> number("1,234.5"), number("1.234,5", ","), number("($12)"), number("1,234", None)
    (1234.5, 1234.5, -12.0, None)
    """
    text = tidy(text).replace("\N{MINUS SIGN}", "-")
    if text.lower() in NO_NUMBER:
        return math.nan
    if decimal is None and "," in text:
        return None
    if decimal == ",":
        text = text.translate(_SWAP_MARKS)
    factor = 1.0
    if text[0] == "(" and text[-1] == ")":
        text, factor = text[1:-1], -1.0
    elif text[0] == "-" and text[1:2] in _CURRENCY:
        text, factor = text[1:], -1.0
    if text.endswith("%"):
        text, factor = text[:-1], factor / 100
    text = text.strip(_CURRENCY + " ")
    if text.endswith("-"):
        text = "-" + text[:-1]
    if _GROUPED.fullmatch(text):
        text = re.sub(r"[, '\u2019]", "", text)
    return factor * float(text) if _PLAIN.fullmatch(text) else None


def class_key(text: str) -> str:
    """Spell alike the labels that mean one class.

    >>> class_key("+1"), class_key("1.0"), class_key("0,50"), class_key(" yes")
    ('1', '1', '0.5', 'yes')
    """
    text = tidy(text)
    plain = text.replace(",", ".")
    if _PLAIN.fullmatch(plain) and abs(value := float(plain)) < 2**53:
        return repr(value + 0.0).removesuffix(".0")
    return text


def category_key(text: str) -> str:
    """Categories are typed by hand more often than classes, and a slip should not split one."""
    return class_key(text).casefold().rstrip(".")


def in_class_order(labels: Sequence[str]) -> tuple[str, ...]:
    """One spelling of each class, the first given: numbers by size, then text."""
    spellings = {class_key(label): label for label in reversed(labels)}
    order = sorted(spellings, key=lambda key: (float(key) if _PLAIN.fullmatch(key) else 1e309, key))
    return tuple(spellings[key] for key in order)


def named_as(name: str) -> str | None:
    """Say whether a column's name announces identifiers or dates.

    >>> named_as("PassengerId"), named_as("order_date"), named_as("acid")
    ('identifiers', 'dates', None)
    """
    words = [word.lower() for word in _WORD_BREAK.split(name) if word]
    whole = " ".join(words)
    if whole in ("", "index", "row", "key", "unnamed 0", "index level 0", "row number"):
        return "identifiers"
    if words[-1] in ("id", "uuid", "no", "nr") or words[0] == "id":
        return "identifiers"
    return "dates" if words[-1] in ("date", "datetime", "timestamp") else None


def find_column(wanted: str | int, names: Sequence[str], option: str, source: str) -> int:
    """Return the position of the column that an option gives by name, or by number from 1."""
    keys = [name_key(name) for name in names]
    key = name_key(str(wanted))
    if key in keys:
        return keys.index(key)
    if key.isdecimal() and 1 <= int(key) <= len(names):
        return int(key) - 1
    close = None if key.isdecimal() else closest(key, keys)
    hint = f"did you mean {names[keys.index(close)]!r}? Give" if close else "give"
    raise InputError(
        f"{option}: {source} has no column {str(wanted)!r}; {hint} a number from 1 to "
        f"{len(names)}, or one of {quoted(names)}"
    )


def choose_columns(
    names: Sequence[str], options: DataOptions, source: str
) -> tuple[int, set[int], set[int]]:
    """The positions of the target, the ignored columns and the categorical ones."""
    ignored, categorical = (
        {find_column(name, names, option, source) for name in listed(given)}
        for option, given in (("--ignore", options.ignore), ("--categorical", options.categorical))
    )
    if options.target is None:
        target = max(set(range(len(names))) - ignored, default=0)
    else:
        target = find_column(options.target, names, "--target", source)
    if target in ignored:
        raise InputError(f"--ignore names the target, {names[target]!r}; take it out of the list")
    return target, ignored, categorical


def quoted(texts: Sequence[str]) -> str:
    """List users' text in a message: short, and with control characters escaped."""
    shown = [repr(text if len(text) <= 60 else text[:57] + "...") for text in texts[:_MOST_QUOTED]]
    return first_of(shown, len(texts))

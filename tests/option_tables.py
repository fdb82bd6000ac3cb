"""Writes the tables of docs/options.md from the options' own definitions."""

from msgspec import inspect

from p2pdml.cli.flags import SECTIONS, section_of
from p2pdml.options.run import all_options
from tests.commands import ROOT

PAGE = ROOT / "docs/options.md"
_MARK = "-->\n"


def row(option):
    kind = option.types[0]
    choices = ", ".join(kind.values) + ". " if isinstance(kind, inspect.LiteralType) else ""
    default = "" if option.default in (None, "", 0) else f"`{option.default}`"
    return f"| `{option.flag}` | {default} | {choices}{option.help} |\n"


def current_page():
    text = PAGE.read_text("utf-8").partition(_MARK)[0] + _MARK
    for title in SECTIONS:
        text += f"\n## {title}\n\n| Option | Default | Meaning |\n| --- | --- | --- |\n"
        text += "".join(row(o) for o in all_options().values() if section_of(o.name) == title)
    return text


if __name__ == "__main__":
    PAGE.write_text(current_page(), "utf-8")

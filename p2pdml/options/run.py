"""All options of a run, and the one way to build them from untrusted values."""

import dataclasses
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, inspect

from p2pdml.errors import InputError
from p2pdml.options.common import flag
from p2pdml.options.data import DataOptions
from p2pdml.options.learner import LearnerOptions
from p2pdml.options.simulation import SimulationOptions
from p2pdml.options.sync import SyncOptions
from p2pdml.wording import suggest

MAX_TOML_BYTES = 1 << 20


@dataclass(frozen=True, kw_only=True)
class RunOptions(SimulationOptions, DataOptions, LearnerOptions, SyncOptions):
    start_from: (
        Annotated[str, Meta(description="Go on from the model in an earlier run's --out folder.")]
        | None
    ) = None

    def check(self) -> None:
        super().check()
        if self.height is not None and (self.aggregate, self.protocol) != ("radon", "at-end"):
            raise InputError(
                "--height belongs to the Radon machine; add --protocol at-end --aggregate radon"
            )
        if self.epsilon is not None and self.protocol == "serial":
            raise InputError(
                "--protocol serial sends raw examples, which would undo --epsilon; "
                "choose another protocol"
            )

    def changed(self, group: type | None = None) -> dict[str, Any]:
        """The options that differ from their defaults, of one group or of all."""
        return {
            field.name: getattr(self, field.name)
            for field in dataclasses.fields(group or self)
            if getattr(self, field.name) != field.default
        }


@dataclass(frozen=True)
class Option:
    """One option, described for a command line or a manual."""

    name: str
    default: Any
    help: str
    # Its possible types, without None.
    types: tuple[inspect.Type, ...]
    annotation: Any

    @property
    def flag(self) -> str:
        return flag(self.name)

    @property
    def expects(self) -> str:
        return " or ".join(_describe(kind) for kind in self.types)


@cache
def all_options() -> dict[str, Option]:
    options = {}
    for field in dataclasses.fields(RunOptions):
        help_text, types, pending = "", [], [inspect.type_info(field.type)]
        for kind in pending:
            if isinstance(kind, inspect.Metadata):
                help_text = (kind.extra_json_schema or {}).get("description", "")
                pending.append(kind.type)
            elif isinstance(kind, inspect.UnionType):
                pending.extend(kind.types)
            elif not isinstance(kind, inspect.NoneType):
                types.append(kind)
        options[field.name] = Option(field.name, field.default, help_text, tuple(types), field.type)
    return options


def clean_values(values: Mapping[str, Any]) -> dict[str, Any]:
    """Check each value by itself. Keys are spelt as flags or as fields; text may hold numbers."""
    known, cleaned = all_options(), {}
    for key, value in values.items():
        name = key.replace("-", "_")
        if name not in known:
            raise InputError(f"there is no option {key!r}; {suggest(name, known)}")
        option = known[name]
        if isinstance(value, Path):
            value = str(value)
        try:
            cleaned[name] = msgspec.convert(value, option.annotation, strict=False)
        except msgspec.ValidationError:
            raise InputError(f"{option.flag} cannot be {value!r}; give {option.expects}") from None
    return cleaned


def make_options(values: Mapping[str, Any]) -> RunOptions:
    options = RunOptions(**clean_values(values))
    options.check()
    return options


def read_toml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_TOML_BYTES + 1)
        if len(content) > MAX_TOML_BYTES:
            raise InputError(f"{path} is larger than {MAX_TOML_BYTES:,} bytes; is it a TOML file?")
        return tomllib.loads(content.decode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it again as UTF-8") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error


def _describe(kind: inspect.Type) -> str:
    if isinstance(kind, inspect.LiteralType):
        return "one of " + ", ".join(map(str, kind.values))
    if not isinstance(kind, (inspect.IntType, inspect.FloatType)):
        return "true or false" if isinstance(kind, inspect.BoolType) else "text"
    bounds = {"above": kind.gt, "at least": kind.ge, "below": kind.lt, "at most": kind.le}
    limits = [f"{words} {bound:,.12g}" for words, bound in bounds.items() if bound is not None]
    noun = "a whole number" if isinstance(kind, inspect.IntType) else "a number"
    return f"{noun}, {' and '.join(limits)}" if limits else noun

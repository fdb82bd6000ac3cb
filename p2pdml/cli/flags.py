"""Command-line flags made from the one definition of the run options."""

import dataclasses
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, TypeVar

import click
from msgspec import inspect

from p2pdml.errors import InputError
from p2pdml.options.common import CommonOptions
from p2pdml.options.data import DataOptions
from p2pdml.options.learner import LearnerOptions
from p2pdml.options.run import Option, all_options, clean_values, read_toml
from p2pdml.options.simulation import SimulationOptions
from p2pdml.options.sync import SyncOptions

F = TypeVar("F", bound=Callable[..., Any])

# An option stands under the first of these that has it.
SECTIONS = {
    "Run": CommonOptions,
    "Network and protocol": SyncOptions,
    "Data": DataOptions,
    "Learner": LearnerOptions,
    "Simulation": SimulationOptions,
}
_METAVARS = {inspect.IntType: "N", inspect.FloatType: "X"}


def section_of(name: str) -> str:
    for title, group in SECTIONS.items():
        if any(field.name == name for field in dataclasses.fields(group)):
            return title
    return "Learner"


def real_run_options() -> list[str]:
    return [name for name in all_options() if section_of(name) != "Simulation"]


class SectionedCommand(click.Command):
    """Lists its many options under headings."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {title: [] for title in ("Options", *SECTIONS)}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (row := parameter.get_help_record(ctx)):
                name = parameter.name or ""
                sections[section_of(name) if name in all_options() else "Options"].append(row)
        for title, rows in sections.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)


def run_options(names: Collection[str] | None = None) -> Callable[[F], F]:
    """Add `--config` and a flag for each of these options, or for all. Unset ones are None."""

    def decorate(command: F) -> F:
        for option in reversed(all_options().values()):
            if names is None or option.name in names:
                command = _flag(option)(command)
        return click.option(
            "--config",
            type=click.Path(path_type=Path),
            help="A TOML file of these options. Flags override it.",
        )(command)

    return decorate


def output_options[Command: Callable[..., Any]](command: Command) -> Command:
    for option in (
        click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON."),
        click.option("--overwrite", is_flag=True, help="Replace an earlier result in --out."),
        click.option(
            "--out",
            type=click.Path(path_type=Path),
            metavar="DIR",
            help="Save the model, the summary and the byte ledger here.",
        ),
    ):
        command = option(command)
    return command


def given_values(flags: dict[str, Any]) -> dict[str, Any]:
    """The options set by `run_options` flags, over those of the `--config` file."""
    values = {name: value for name, value in flags.items() if value is not None}
    config = values.pop("config", None)
    stored = read_toml(config) if config else {}
    try:
        return clean_values(stored) | values
    except InputError as error:
        raise InputError(f"{config}: {error}") from error


def _flag(option: Option) -> Callable[[F], F]:
    kind = option.types[0]
    if isinstance(kind, inspect.BoolType):
        return click.option(option.flag, option.name, is_flag=True, default=None, help=option.help)
    metavar = _METAVARS.get(type(kind), "TEXT")
    if isinstance(kind, inspect.LiteralType):
        metavar = "|".join(map(str, kind.values))
    default = f" Default: {option.default}." if option.default not in (None, "", 0) else ""
    return click.option(option.flag, option.name, metavar=metavar, help=option.help + default)

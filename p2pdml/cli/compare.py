"""`p2pdml compare`."""

from pathlib import Path
from typing import Any

import click

from p2pdml.cli.text import printable
from p2pdml.errors import InputError


@click.command()
@click.argument("experiment", required=False)
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Save results.csv, report.html and the figures here. Run again to resume.",
)
@click.option(
    "--set",
    "changes",
    multiple=True,
    metavar="KEY=VALUE",
    help="Replace an option's value, or give it a list: 'nodes=[8,32]'. May be repeated.",
)
@click.option("--jobs", type=int, metavar="N", help="Simulations at once. Default: one a core.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster with this scheduler.")
@click.option("--overwrite", is_flag=True, help="Replace the result of other runs in --out.")
@click.option("--fresh", is_flag=True, help="Repeat even the runs that --out already holds.")
@click.option("--json", "as_json", is_flag=True, help="Print the rows of results.csv as JSON.")
@click.option("--list", "lists", is_flag=True, help="List the shipped experiments.")
@click.option("--show", is_flag=True, help="Print the experiment's TOML, to start your own from.")
def compare(
    experiment: str | None,
    out: Path | None,
    changes: tuple[str, ...],
    as_json: bool,
    lists: bool,
    show: bool,
    **how: Any,
) -> int:
    """Compare topologies, protocols or any other options.

    EXPERIMENT is a shipped name or a TOML file of run options, where a list means "try each".

    \b
    Examples:
      p2pdml compare --list
      p2pdml compare topologies --out results
      p2pdml compare topologies --set nodes=16 --set 'seed=[0,1,2]' --out small
      p2pdml compare drift --show > mine.toml
      p2pdml compare mine.toml --scheduler tcp://10.0.0.5:8786 --out results
    """
    from p2pdml.experiments import catalogue
    from p2pdml.options.run import read_toml

    if lists:
        for name, path in catalogue.shipped().items():
            click.echo(f"{name:15}{read_toml(path)['title']}")
    elif experiment is None:
        raise InputError("name a TOML file or a shipped experiment; --list shows them")
    elif show:
        read_toml(path := catalogue.find(experiment))
        click.echo(path.read_bytes(), nl=False)
    else:
        return _run(experiment, dict(map(_change, changes)), out, as_json, how)
    return 0


def _run(
    source: str, changes: dict[str, Any], out: Path | None, as_json: bool, how: dict[str, Any]
) -> int:
    import msgspec

    from p2pdml.cli.comparison import SweepDisplay, closing_line, show_comparison
    from p2pdml.experiments.compare import run_experiment
    from p2pdml.experiments.grid import read_experiment
    from p2pdml.experiments.tables import rows

    experiment = read_experiment(source, changes)
    with SweepDisplay(experiment.title) as display:
        comparison = run_experiment(experiment, out, display, **how)
    if as_json:
        click.echo(msgspec.json.encode(rows(comparison.runs)))
    else:
        show_comparison(comparison)
    for run in comparison.failed:
        click.echo(printable(f"Failed: {run.cell}: {run.record.failure}"), err=True)
    click.echo(printable(closing_line(comparison, out)), err=True)
    return 1 if comparison.failed else 0


def _change(text: str) -> tuple[str, str | list[str]]:
    """Values stay text, as flags give them; in a list, one with a comma needs double quotes.

    >>> _change("nodes=8"), _change('hidden=[64, "128,64"]')
    (('nodes', '8'), ('hidden', ['64', '128,64']))
    """
    import csv

    key, is_assigned, value = (part.strip() for part in text.partition("="))
    if not is_assigned:
        raise InputError(f"--set cannot read {text!r}; write KEY=VALUE, as in --set nodes=8")
    if not (value.startswith("[") and value.endswith("]")):
        return key, value.strip("\"'")
    items = next(csv.reader([" ".join(value[1:-1].splitlines())], skipinitialspace=True))
    return key, [item.strip().strip("'") for item in items]

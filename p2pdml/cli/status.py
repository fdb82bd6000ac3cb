"""`p2pdml status`."""

import json
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from p2pdml.cli.text import printable

if TYPE_CHECKING:
    from rich.console import RenderableType

_REFRESH_S = 1.0
_COLOURS = {"training": "green", "starting": "yellow", "unreachable": "red"}

state_option = click.option(
    "--state",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Where the node keeps its checkpoints and newer rosters. Default: in its folder.",
)


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print it as JSON; with --live, a line each.")
@click.option("--live", "--watch", is_flag=True, help="Ask again each second, until Ctrl-C.")
@state_option
def status(folder: Path, as_json: bool, live: bool, state: Path | None) -> int:
    """Show what a running network is doing.

    DIR is a node's folder, or the one that `p2pdml init` made. Exits with 1 if no node answers.

    \b
    Example:
      p2pdml status net/node-3 --live
    """
    from rich.console import Console
    from rich.live import Live

    from p2pdml.runtime.hosts.status import survey

    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    found = survey(folder, state)
    if live and console.is_terminal and not as_json:
        with Live(_picture(found), console=console, auto_refresh=False) as display:
            while True:
                time.sleep(_REFRESH_S)
                display.update(_picture(survey(folder, state)), refresh=True)
    while True:
        if as_json:
            click.echo(json.dumps(found))
        else:
            console.print(_picture(found))
        if not live:
            return 0 if found["answered"] else 1
        time.sleep(_REFRESH_S)
        found = survey(folder, state)


def _picture(found: dict[str, Any]) -> "RenderableType":
    from rich.console import Group
    from rich.filesize import decimal
    from rich.table import Table
    from rich.text import Text

    title = "No node answers."
    if found["answered"]:
        lost = f"; not reached: {', '.join(found['lost'])}" if found["lost"] else ""
        title = (
            f"{len(found['members'])} of {len(found['nodes'])} nodes, generation "
            f"{found['generation']:,}, roster version {found['roster_version']}{lost}"
        )
    table = Table("node", "state", "links", box=None, pad_edge=False, padding=(0, 1, 0, 0))
    for heading in ("steps", "gen.", "drift/threshold", "mean loss", "sent"):
        table.add_column(heading, justify="right", no_wrap=True)
    problems = []
    for node in found["nodes"]:
        cells = [node["name"], Text(node["state"], _COLOURS.get(node["state"], ""))]
        if "problem" in node:
            place = f" at {node['address']}" if node["address"] else ""
            problems.append(Text(printable(f"{node['name']}{place}: {node['problem']}"), "dim"))
        else:
            total = node["total_steps"]
            cells += [
                _links(node["links"]),
                f"{node['steps']:,}" + (f" {node['steps'] / total:.0%}" if total else ""),
                f"{node['generation']:,}",
                f"{_number(node['drift'])}/{_number(node['threshold'])}",
                _number(node["loss"] / node["examples"])
                if node["loss"] and node["examples"]
                else "",
                decimal(node["bytes_sent"]),
            ]
        table.add_row(*cells)
    return Group(Text(title, "bold"), *([table] if found["answered"] else []), *problems)


def _links(names: list[str]) -> str:
    """
    >>> _links(["node-1", "coordinator-0"]), _links([f"node-{rank}" for rank in range(9)])
    ('1 c0', '9 links')
    """
    short = [name.removeprefix("node-").replace("coordinator-", "c") for name in names]
    return " ".join(short) if len(short) <= 6 else f"{len(short)} links"


def _number(value: float | None) -> str:
    return "inf" if value is None else f"{value:.3g}"

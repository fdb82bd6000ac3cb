"""`p2pdml init` and `p2pdml node`, and the list of all commands for several hosts."""

import contextlib
import json
import sys
from pathlib import Path
from typing import Any

import click

from p2pdml.cli import roster
from p2pdml.cli.flags import (
    SectionedCommand,
    given_values,
    output_options,
    real_run_options,
    run_options,
)
from p2pdml.cli.status import state_option
from p2pdml.cli.text import printable
from p2pdml.errors import Error, InputError
from p2pdml.names import node_name
from p2pdml.options.run import all_options

# The run options that each node may choose for itself.
LOCAL_OPTIONS = (
    *("data", "test", "target", "target_kind", "classes", "ignore", "categorical", "decimal"),
    *("rounds", "epochs", "batch_size", "overlap", "timeout", "start_timeout"),
)


@click.command(cls=SectionedCommand)
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--hosts",
    required=True,
    metavar="HOST:PORT,...",
    help="Where each learner can be reached, in order of rank; - for one that only dials out.",
)
@click.option("--coordinators", metavar="HOST:PORT,...", help="The same for any coordinators.")
@roster.days_option
@run_options(real_run_options())
def init(folder: Path, hosts: str, coordinators: str | None, days: float, **flags: Any) -> None:
    """Make a folder for each host of a new network.

    Copy DIR/node-N to its host, and keep DIR/authority to yourself. The options given here hold
    for every node. A --data file is dealt out into the folders.

    \b
    Examples:
      p2pdml init net --hosts a.example:7000,b.example:7000,- --target churned
      p2pdml init net --hosts -,-,- --topology star --coordinators hub.example:7000
    """
    from p2pdml.runtime.hosts.founding import found

    hubs = coordinators.split(",") if coordinators else []
    addresses, notes = found(folder, hosts.split(","), hubs, given_values(flags), days)
    paths = {node: printable(str(folder / node_name(node))) for node in addresses}
    width = max(map(len, paths.values()))
    for note in notes:
        click.echo(printable(note), err=True)
    for member, address in addresses.items():
        click.echo(f"{paths[member].ljust(width)}  {address or 'only dials out'}")
    click.echo(
        f"Copy each folder to its host, and run `p2pdml node FOLDER` there. "
        f"Keep {printable(str(folder / 'authority'))} private: it admits nodes.",
        err=True,
    )


@click.command(cls=SectionedCommand)
@click.argument("path", metavar="DIR", type=click.Path(path_type=Path))
@output_options
@click.option("--bind", metavar="[HOST:]PORT", help="Listen here. Default: the advertised port.")
@state_option
@click.option("--fresh", is_flag=True, help="Set checkpoints aside, and start anew.")
@click.option(
    "--checkpoint-every",
    type=click.FloatRange(0, 1e6),
    default=2.0,
    metavar="SECONDS",
    help="The least gap between checkpoints; 0 for none. Default: 2.",
)
@click.option("--metrics", metavar="[HOST:]PORT", help="Serve Prometheus metrics; on loopback.")
@click.option("--health", metavar="[HOST:]PORT", help="Serve gRPC health checks without TLS, too.")
@click.option(
    "--joins",
    type=click.IntRange(1),
    default=1,
    metavar="N",
    help="For a coordinator: how often the learners' program calls join. Default: 1.",
)
@run_options(LOCAL_OPTIONS)
@click.argument("program", nargs=-1, metavar="[-- PROGRAM...]")
def node(as_json: bool, **flags: Any) -> int:
    """Run one node of a network on this host.

    DIR is a node's folder from `p2pdml init`. Under mpirun, srun, torchrun or a Kubernetes indexed
    job it may be their parent, and {rank} in --data or --test stands for the node's rank.
    A learner needs --data, here or at init, or a PROGRAM.
    A restarted node goes on from its checkpoint. TERM or Ctrl-C makes it leave gracefully.

    \b
    Examples:
      p2pdml node net/node-3 --data sales.csv --out model
      p2pdml node net/node-3 -- python train.py
      tail -n +1 -f events.csv | p2pdml node net/node-3 --data - --classes no,yes
      mpirun -n 4 p2pdml node net --data 'part-{rank}.csv'
    """
    from p2pdml.runtime.hosts.logs import node_log

    values = given_values({name: flags.pop(name) for name in ("config", *LOCAL_OPTIONS)})
    if shared := values.keys() - set(LOCAL_OPTIONS):
        raise InputError(
            f"{all_options()[min(shared)].flag} holds for the whole network; give it to "
            "`p2pdml init`, or set it in every node's settings.toml"
        )

    def predict(labels: list[str]) -> None:
        stream = sys.stderr if as_json else sys.stdout
        stream.write("".join(f"{printable(label)}\n" for label in labels))
        stream.flush()

    with node_log():
        from p2pdml.cli.progress import closing_line, show_summary
        from p2pdml.runtime.hosts.preparing import Request
        from p2pdml.runtime.hosts.ranks import is_removed_rank
        from p2pdml.runtime.hosts.running import run_node

        request = Request(values=values, **flags)
        try:
            outcome = run_node(request, predict, keep_stdout=as_json)
        except Error as error:
            if not is_removed_rank(request.path, error):
                raise
            # Any other status would make mpirun or srun abort the remaining ranks.
            click.echo(f"{printable(str(error))}, so this rank has nothing to do.", err=True)
            return 0
    summary = outcome.summary
    if as_json:
        click.echo(json.dumps(summary))
    elif not outcome.has_left:
        with contextlib.redirect_stdout(sys.stderr if outcome.is_stream else sys.stdout):
            show_summary(summary)
    if outcome.has_left:
        last_line = _parting_line(summary, outcome.out)
    else:
        last_line = closing_line(summary, succeeded=outcome.succeeded, out=outcome.out)
    if outcome.uses_default_generator:
        last_line += " It trained on synthetic data, because no --data was given."
    click.echo(last_line, err=True)
    return 0 if outcome.succeeded else 1


def _parting_line(summary: dict[str, Any], out: Path | None) -> str:
    name = summary["nodes"][0]["name"]
    line = f"{name} left after {summary['seconds']:.1f} s and {summary['examples']:,} examples"
    if out:
        line += f"; saved in {printable(str(out))}"
    if others := [lost for lost in summary["lost"] if lost != name]:
        line += f"; lost {', '.join(others)}"
    return line + "."

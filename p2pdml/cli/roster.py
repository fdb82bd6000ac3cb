"""Commands that change who is in a network, whether or not it is running."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from p2pdml.cli.text import printable
from p2pdml.errors import InputError
from p2pdml.names import node_name

if TYPE_CHECKING:
    from p2pdml.runtime.hosts.administration import Office

_FOLDER = click.Path(file_okay=False, path_type=Path)
_network_argument = click.argument("folder", metavar="DIR", type=_FOLDER)


def _check_days(_context: object, _parameter: object, days: float) -> float:
    if not 0 < days <= 3650:
        raise click.BadParameter("give a number above 0, and at most 3650")
    return days


days_option = click.option(
    "--days",
    default=365.0,
    callback=_check_days,
    metavar="X",
    help="How long certificates last. Default: 365.",
)


@click.command()
@_network_argument
@click.argument("address", metavar="HOST:PORT")
@click.option("--links", metavar="NODE,...", help="Its neighbours. Default: by the topology.")
@days_option
def add(folder: Path, address: str, links: str | None, days: float) -> None:
    """Add a learner to a network. Its address may be -, if it only dials out.

    \b
    Example:
      p2pdml add net f.example:7000
    """
    from p2pdml.options.data import listed
    from p2pdml.runtime.hosts.addresses import parse_advertised

    with _changing(folder) as office:
        node = office.add(parse_advertised(address, "add"), listed(links), days)
        click.echo(printable(str(folder / node_name(node))))
        _say("Copy that folder to its host, and run `p2pdml node FOLDER` there.")


@click.command()
@_network_argument
@click.argument("node")
def remove(folder: Path, node: str) -> None:
    """Remove a learner from a network, and shut it out.

    \b
    Example:
      p2pdml remove net node-3
    """
    with _changing(folder) as office:
        office.remove(office.find(node))


@click.command()
@_network_argument
@click.argument("node")
@click.argument("address", metavar="HOST:PORT")
def move(folder: Path, node: str, address: str) -> None:
    """Change where a node is reached.

    \b
    Example:
      p2pdml move net node-3 new.example:7000
    """
    from p2pdml.runtime.hosts.addresses import parse_advertised

    with _changing(folder) as office:
        office.move(office.find(node), parse_advertised(address, "move"))


@click.command()
@_network_argument
@click.argument("nodes", nargs=-1, metavar="[NODE]...")
@click.option("--new-key", is_flag=True, help="Replace the key too, and shut out the old one.")
@days_option
def renew(folder: Path, nodes: tuple[str, ...], new_key: bool, days: float) -> None:
    """Renew the certificates of some nodes, or of all. Running nodes need no restart.

    \b
    Examples:
      p2pdml renew net
      p2pdml renew net node-3 --new-key
    """
    if new_key and not nodes:
        raise InputError("--new-key stops a node until it has its new folder; name the nodes")
    with _changing(folder) as office:
        chosen = [office.find(name) for name in nodes or office.roster.hosts]
        office.renew(chosen, days, new_keys=new_key)
        for node in chosen if new_key else ():
            _say(f"Copy {folder / node_name(node)} to its host, and start the node again.")


@click.command()
@click.argument("folder", type=_FOLDER)
def request(folder: Path) -> None:
    """Make a key that never leaves this site, and a request for `p2pdml sign`.

    \b
    Example:
      p2pdml request our-node
    """
    from p2pdml.runtime.hosts.administration import make_request

    path, fingerprint = make_request(folder)
    click.echo(printable(str(path)))
    _say(f"Send that file to the network's authority. The key's fingerprint is {fingerprint}.")


@click.command()
@_network_argument
@click.argument("node")
@click.argument("file", metavar="REQUEST", type=click.Path(dir_okay=False, path_type=Path))
@days_option
def sign(folder: Path, node: str, file: Path, days: float) -> None:
    """Let a node use its site's own key, from `p2pdml request`, and no other.

    \b
    Example:
      p2pdml sign net node-3 request.pem
    """
    with _changing(folder) as office:
        member = office.find(node)
        _say(f"Signed the key {office.sign(member, file, days)}; check that with the site.")
        _say(f"Send the files in {folder / node_name(member)} to go beside its key.")


@click.command()
@_network_argument
def push(folder: Path) -> int:
    """Send the latest roster to the running nodes again."""
    from p2pdml.runtime.hosts.administration import Office

    return 0 if _push(Office.read(folder)) else 1


@contextlib.contextmanager
def _changing(folder: Path) -> Iterator["Office"]:
    from p2pdml.runtime.hosts.administration import Office

    with Office.changing(folder) as office:
        yield office
    _push(office)


def _push(office: "Office") -> bool:
    outcomes, version = office.push(), office.roster.version
    reached = [name for name, problem in outcomes.items() if problem is None]
    if not reached:
        for name, problem in list(outcomes.items())[:3]:
            _say(f"{name}: {problem}")
        _say(
            f"No running node was reached, so none has roster version {version} yet. Once one is "
            f"up, run `p2pdml push {office.path}`, or copy roster.json into its folder."
        )
    else:
        _say(f"Roster version {version} reached {', '.join(reached)}; links pass it on.")
    return bool(reached)


def _say(text: str) -> None:
    click.echo(printable(text), err=True)

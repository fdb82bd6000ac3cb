"""The `p2pdml` command. Each subcommand imports what it needs only when it runs."""

import logging
import os
import signal
import sys
from typing import NoReturn

import click

from p2pdml.cli.compare import compare
from p2pdml.cli.hosts import init, node
from p2pdml.cli.predict import predict
from p2pdml.cli.roster import add, move, push, remove, renew, request, sign
from p2pdml.cli.runs import launch, simulate
from p2pdml.cli.status import status
from p2pdml.cli.text import printable
from p2pdml.cli.topology import topology
from p2pdml.errors import Error, InputError
from p2pdml.runtime.out_of_memory import describe_out_of_memory, is_out_of_memory


@click.group(
    commands=[
        *(launch, simulate, predict, compare, topology),
        *(init, node, status, add, remove, move, renew, request, sign, push),
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="p2pdml")
def p2pdml() -> None:
    """Machines learn one model together, with no server, and talk only when they have drifted.

    \b
    Examples:
      p2pdml launch
      p2pdml launch --nodes 8 --data sales.csv --target churned --out model
      p2pdml launch --nodes 4 -- python train.py
      p2pdml compare topologies --out results
    """


def main() -> None:
    logging.basicConfig(format="%(message)s")
    signal.signal(signal.SIGTERM, _exit_on_signal)
    try:
        exit_status = p2pdml(prog_name="p2pdml", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        exit_status = error.exit_code
    except click.Abort:
        exit_status = 128 + signal.SIGINT
    except Error as error:
        click.echo(f"Error: {printable(str(error))}", err=True)
        exit_status = 2 if isinstance(error, InputError) else 1
    except BrokenPipeError:
        # Whoever read the output has had enough, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        exit_status = 1
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        click.echo(f"Error: {printable(describe_out_of_memory(error))}", err=True)
        exit_status = 1
    sys.exit(exit_status)


def _exit_on_signal(number: int, _frame: object) -> NoReturn:
    sys.exit(128 + number)

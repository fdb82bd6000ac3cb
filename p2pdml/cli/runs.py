"""`p2pdml launch` and `p2pdml simulate`."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from p2pdml.cli.flags import (
    SectionedCommand,
    given_values,
    output_options,
    real_run_options,
    run_options,
)
from p2pdml.errors import InputError

if TYPE_CHECKING:
    from p2pdml.runtime.plan import Plan
    from p2pdml.runtime.report import Watcher
    from p2pdml.runtime.result import Result

_report_option = click.option(
    "--report", is_flag=True, help="Also save report.html, with the run's figures, in --out."
)


@click.command(cls=SectionedCommand)
@output_options
@_report_option
@run_options(real_run_options())
@click.argument("program", nargs=-1, metavar="[-- PROGRAM...]")
def launch(program: tuple[str, ...], as_json: bool, **flags: Any) -> int:
    """Train on local node processes that talk gRPC.

    Each runs a built-in learner or, after --, your own program, which calls p2pdml.join.

    \b
    Examples:
      p2pdml launch
      p2pdml launch --nodes 8 --data sales.csv --target churned --out model
      p2pdml launch --topology star --protocol periodic --period 10
      p2pdml launch --nodes 4 --compress 0.01 -- python train.py
    """
    from p2pdml.runtime.launcher import run_processes

    def run(plan: "Plan", watcher: "Watcher") -> "Result":
        return run_processes(plan, program, watcher, keep_stdout=as_json)

    return _run(run, "launch", as_json=as_json, **flags)


@click.command(cls=SectionedCommand)
@output_options
@_report_option
@run_options()
def simulate(**flags: Any) -> int:
    """Run a network in one process, repeatably from its seed.

    \b
    Examples:
      p2pdml simulate --nodes 128 --topology knn:2 --learner svm --delta 1
      p2pdml simulate --timed --latency-ms 20 --bandwidth-mbit 10
      p2pdml simulate --topology star --faults crash:root@500 --out run --report
    """
    from p2pdml.runtime.simulator import run_simulation

    return _run(run_simulation, "simulate", **flags)


def _run(
    run: Callable[["Plan", "Watcher"], "Result"],
    runner: str,
    *,
    out: Path | None,
    overwrite: bool,
    report: bool,
    as_json: bool,
    **flags: Any,
) -> int:
    from p2pdml.cli.progress import Display, closing_line, show_summary
    from p2pdml.runtime.plan import make_plan
    from p2pdml.runtime.result import check_folder

    plan = make_plan(given_values(flags))
    if report and not out:
        raise InputError("--report needs a folder for its page; add --out DIR")
    if out:
        check_folder(out, overwrite=overwrite)
    with Display(plan.options) as display:
        result = run(plan, display)
    if as_json:
        click.echo(json.dumps(result.summary))
    else:
        show_summary(result.summary)
    if out:
        result.save(out, overwrite=overwrite)
    if out and report:
        from p2pdml.experiments.page import save_report

        save_report(result, runner, out)
    click.echo(closing_line(result.summary, succeeded=result.succeeded, out=out), err=True)
    return 0 if result.succeeded else 1

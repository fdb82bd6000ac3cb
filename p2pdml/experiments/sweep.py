"""Runs cells, here through joblib or on a Dask cluster. A failure stays with its own cell."""

import contextlib
import importlib
import logging
from collections.abc import Generator, Iterator, Mapping
from concurrent.futures import BrokenExecutor
from itertools import islice

import joblib
from joblib.externals.loky import get_reusable_executor

from p2pdml.errors import Error, InputError
from p2pdml.experiments.cell import Cell, identify
from p2pdml.experiments.record import Record, measure
from p2pdml.runtime.plan import make_plan
from p2pdml.runtime.simulator import run_simulation

log = logging.getLogger(__name__)

MAX_JOBS = 1024
_CONNECT_S = 10

Outcomes = Generator[tuple[str, Record], None, None]


def run_cell(key: str, cell: Cell) -> tuple[str, Record]:
    try:
        plan = make_plan(cell.run_values())
        if cell.runner == "launch":
            from p2pdml.runtime.launcher import run_processes

            result = run_processes(plan, keep_stdout=True)
        else:
            result = run_simulation(plan)
        causes = [report.failure for report in result.reports if report.failure]
        if causes and not plan.options.faults:
            raise Error(causes[0].splitlines()[-1])
        if identify(cell) != key:
            raise Error(
                "its files, or the version of p2pdml, are not those that the experiment began "
                "with; keep them unchanged, and alike on every worker"
            )
        return key, measure(result)
    except Error as error:
        return key, Record(failure=str(error))
    except (Exception, SystemExit) as error:
        log.exception("The run with %r failed", str(cell))
        return key, Record(failure=f"{type(error).__name__}: {error}")


def run_here(cells: Mapping[str, Cell], jobs: int | None) -> Outcomes:
    """Real processes run last, one network at a time, so that their times mean something."""
    simulated = {key: cell for key, cell in cells.items() if cell.runner == "simulate"}
    jobs = min(jobs or joblib.cpu_count(), len(simulated))
    # A user's learner may crash, or may have been edited since this process imported it.
    if jobs > 1 or any(cell.has_own_learner for cell in simulated.values()):
        yield from _in_workers(simulated, jobs)
    else:
        yield from (run_cell(key, cell) for key, cell in simulated.items())
    yield from (run_cell(key, cell) for key, cell in cells.items() if key not in simulated)


def _in_workers(cells: Mapping[str, Cell], jobs: int) -> Outcomes:
    pending = dict(cells)
    try:
        while pending:
            with contextlib.suppress(BrokenExecutor):
                for key, record in _pool(dict(pending), jobs):
                    del pending[key]
                    yield key, record
            # A dying worker takes the pool along. Running the suspects alone finds the cause.
            for key in list(islice(pending, jobs)):
                try:
                    yield from _pool({key: pending.pop(key)}, 1)
                except BrokenExecutor:
                    yield key, Record(failure="its process died, perhaps for lack of memory")
    finally:
        get_reusable_executor(reuse=True).shutdown(kill_workers=True)


def _pool(cells: Mapping[str, Cell], jobs: int) -> Iterator[tuple[str, Record]]:
    # With n_jobs=1 joblib would stay in this process.
    parallel = joblib.Parallel(
        max(2, jobs), "loky", "generator_unordered", pre_dispatch=jobs, batch_size=1
    )
    yield from parallel(joblib.delayed(run_cell)(*item) for item in cells.items())


def run_on_dask(cells: Mapping[str, Cell], scheduler: str) -> Outcomes:
    try:
        distributed = importlib.import_module("distributed")
    except ImportError as error:
        raise InputError("--scheduler needs Dask; run: pip install 'p2pdml[dask]'") from error
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot reach a Dask scheduler at {scheduler!r} ({error}); "
            "give the address that `dask scheduler` prints"
        ) from error
    with client:
        if not client.nthreads():
            log.warning("The Dask cluster has no workers yet; waiting for one.")
        keys = {client.submit(run_cell, *item, pure=False): item[0] for item in cells.items()}
        for future in distributed.as_completed(keys, loop=client.loop):
            try:
                outcome = future.result()
            except Exception as error:
                outcome = keys[future], Record(failure=f"{type(error).__name__}: {error}")
            yield outcome

"""Deals a file's rows out to the learners, in one pass and bounded memory."""

from collections.abc import Iterator
from pathlib import Path

from numpy.random import Generator, default_rng

from p2pdml.data import partitions
from p2pdml.data.cells import class_key, quoted
from p2pdml.data.formats import open_table
from p2pdml.data.rows import RowFile, Rows, scatter, shuffled, targets
from p2pdml.data.schema import Totals, agree_schema
from p2pdml.data.stored import VERSION, Manifest, Store, get_default_epochs
from p2pdml.data.survey import Survey
from p2pdml.errors import InputError
from p2pdml.options.data import STDIN, DataOptions, parse_partition


def deal_file(
    options: DataOptions, folder: Path, owner: int | None, regression: bool | None
) -> list[str]:
    """With an `owner`, every row is that learner's. For stdin, the test file is all there is."""
    store, streaming = Store(folder), options.data == STDIN
    scheme, argument = parse_partition(options.partition)
    if owner is not None and scheme != "round-robin":
        scheme = "iid"
    with open_table(Path(options.test or "" if streaming else options.data)) as table:
        survey = Survey(table, options, regression, argument if scheme == "by" else None)
        test = store.test(survey.width)
        ranks = range(options.nodes) if owner is None else [owner]
        files = [test] if streaming else [store.share(rank, survey.width) for rank in ranks]
        blocks = survey.training_rows(None if options.test else test)
        if options.test and not Path(options.test).is_file():
            raise InputError(f"--test {options.test!r} is not a file; check its path")
        _deal_rows(blocks, survey, files, scheme, argument, store, options.seed)
    totals, regression = survey.totals(owner or 0), survey.is_regression()
    notes = survey.notes(regression)
    if streaming:
        if table.sparse:
            raise InputError("rows on stdin are CSV, so --test must be a table, not LIBSVM")
        notes.append(f"Rows on stdin take their columns, classes and scaling from {options.test}.")
    elif options.test:
        survey.read_test_file(Path(options.test), test)
    if owner is None:
        # A host's own file need not stand alone: others may hold what it lacks.
        agree_schema(totals, options)
        notes += _unseen_classes(survey, totals, options)
    epochs = options.epochs or 1
    if not (options.epochs or scheme == "round-robin"):
        rows = survey.rows * (1 if owner is None else options.nodes)
        epochs = get_default_epochs(rows)
    columns = {reader.name: list(reader.codes) for reader in survey.features}
    labels = {} if regression else survey.target.labels
    store.save(Manifest(VERSION, totals, columns, labels, survey.width, epochs))
    if not streaming:
        # A host's default depends on the other hosts' row counts.
        is_known = not options.rounds and (owner is None or options.epochs)
        passes = f" for {epochs:,} epoch(s)" if is_known else ""
        notes.append(f"Training on {survey.rows:,} rows{passes}; testing on {survey.test_rows:,}.")
    if empty := sum(not len(file) for file in files):
        notes.append(f"{empty:,} of the {len(files):,} learners got no rows, and will only relay.")
    return notes


def _deal_rows(
    blocks: Iterator[Rows],
    survey: Survey,
    files: list[RowFile],
    scheme: str,
    argument: str,
    store: Store,
    seed: int,
) -> None:
    if scheme != "round-robin":
        blocks = shuffled(blocks, store.folder / "bucket", survey.width, default_rng([seed, 2]))
    partition = None
    for rows in blocks:
        # Shuffling has read the whole file by now, so the survey's counts are complete.
        partition = partition or _partitioner(
            survey, rows, len(files), scheme, argument, default_rng([seed, 3])
        )
        scatter(rows, partition(survey.strata(rows)), files)


def _partitioner(
    survey: Survey, first: Rows, nodes: int, scheme: str, argument: str, rng: Generator
) -> partitions.Partitioner:
    if scheme in ("iid", "round-robin"):
        return partitions.in_turn(nodes)
    counts: partitions.Counts = survey.counts
    if scheme == "by":
        return partitions.by_group(counts, nodes)
    if survey.is_regression():
        strata = nodes * int(argument) if scheme == "shards" else partitions.REGRESSION_STRATA
        counts = partitions.quantile_counts(targets(first), survey.rows, strata)
    if scheme == "shards":
        return partitions.shards(counts, nodes, int(argument), rng)
    return partitions.dirichlet(counts, nodes, float(argument), rng)


def _unseen_classes(survey: Survey, totals: Totals, options: DataOptions) -> list[str]:
    trained = next(column.texts for column in totals.columns if column.is_target)
    known = {class_key(label) for label in trained}
    unseen = [label for label in survey.target.labels.values() if class_key(label) not in known]
    if not (trained and unseen):
        return []
    if len(unseen) >= len(trained) or {u.casefold() for u in unseen} & {
        t.casefold() for t in known
    }:
        raise InputError(
            f"{options.test} has the classes {quoted(unseen)}, but {options.data} has "
            f"{quoted(trained)}; spell them alike, and check that --target fits both files"
        )
    return [f"Only {options.test} has the classes {quoted(unseen)}; they will count as errors."]

"""`p2pdml predict`."""

from pathlib import Path

import click

from p2pdml.cli.text import printable


@click.command()
@click.argument("model_dir", type=click.Path(path_type=Path))
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--learner", metavar="MODULE:FACTORY", help="Your own code, if the model needs it.")
def predict(model_dir: Path, file: Path, learner: str | None) -> None:
    """Print one prediction for each row of FILE.

    MODEL_DIR is a finished run's --out folder. FILE is read as the training file was, and may
    lack the target column.

    \b
    Example:
      p2pdml predict model new-customers.csv > predictions.txt
    """
    from p2pdml.runtime import saved

    for block in saved.predict(model_dir, file, learner=learner):
        # A class name with a line break in it must not become two predictions.
        lines = {label: printable(label) for label in set(block)}
        if block:
            click.echo("\n".join(map(lines.__getitem__, block)))

"""A finished model on disk, with all that it takes to predict from a file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from p2pdml.data.schema import Schema
from p2pdml.errors import InputError
from p2pdml.learners.base import Learner, Task
from p2pdml.learners.catalogue import make_learner
from p2pdml.options.learner import LEARNERS
from p2pdml.options.run import make_options
from p2pdml.packing import unpack
from p2pdml.runtime.member import make_space

MODEL_FILE = "model.msgpack"
FORMAT_VERSION = 1


class _Header(Struct):
    version: int


class SavedModel(Struct, frozen=True):
    version: int
    # Every learner option, so that a later change of defaults cannot change the model.
    options: dict[str, Any]
    schema: Schema
    was_local: bool
    parameters: bytes

    def learner(self) -> Learner:
        options = make_options(self.options)
        task = Task(self.schema.features, len(self.schema.classes), options.seed)
        learner = make_learner(options, task, at_end=True, local=self.was_local)
        self.load_into(learner)
        return learner

    def load_into(self, learner: Learner) -> None:
        space = make_space(learner.adapter, make_options({}))
        try:
            learner.adapter.write(space.load(self.parameters))
        except ValueError as error:
            raise InputError(
                f"the saved model does not fit this learner: it holds {error}; "
                "use the learner options that it was trained with"
            ) from error


def read_model(folder: Path) -> SavedModel:
    path = folder / MODEL_FILE if folder.is_dir() else folder
    try:
        content = path.read_bytes()
        version = unpack(content, _Header).version
        if version == FORMAT_VERSION:
            return unpack(content, SavedModel)
    except OSError as error:
        raise InputError(
            f"cannot read {path}: {error.strerror}; give the --out folder of a finished run "
            "with a built-in learner"
        ) from error
    except ValueError as error:
        raise InputError(f"{path} is damaged or not a p2pdml model ({error})") from error
    raise InputError(f"{path} has format version {version}; upgrade p2pdml to read it")


def predict(folder: Path, rows: Path, *, learner: str | None = None) -> Iterator[list[str]]:
    """One prediction for each row of the file, in blocks."""
    from p2pdml.data.predict import read_features

    saved = read_model(folder)
    trained_with = saved.options.get("learner", LEARNERS[0])
    # A model file may come from a stranger, so it alone must not choose code to run.
    if trained_with not in LEARNERS and learner != trained_with:
        raise InputError(
            f"this model needs your own code; to let it be imported, add --learner {trained_with!r}"
        )
    model = saved.learner()
    for x in read_features(rows, saved.schema):
        yield saved.schema.labels(model.predict(x))

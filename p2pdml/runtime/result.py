"""A finished run, in memory and in its `--out` folder."""

import csv
import json
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from msgspec import structs

from p2pdml.errors import Error, InputError
from p2pdml.names import node_name
from p2pdml.network.ledger import Entry
from p2pdml.runtime.plan import Plan
from p2pdml.runtime.report import NodeReport, Sample, Summary, is_majority, pool_timelines
from p2pdml.runtime.saved import MODEL_FILE

SUMMARY_FILE, LEDGER_FILE = "summary.json", "ledger.csv"
RESULT_FILES = (SUMMARY_FILE, LEDGER_FILE, MODEL_FILE, "report.html")
SUMMARY_VERSION = 1


@dataclass(frozen=True)
class Result:
    plan: Plan
    summary: Summary
    reports: Sequence[NodeReport]
    # The packed `SavedModel`; None if the nodes ran a user's program, or none finished.
    model: bytes | None = None

    @property
    def succeeded(self) -> bool:
        """Whether most learners finished together, with a model of the network's data."""
        summary = self.summary
        return is_majority(self.plan.graph, summary["lost"]) and not summary["missing_data"]

    @cached_property
    def timeline(self) -> list[Sample]:
        return pool_timelines(self.reports)

    def save(self, folder: Path | str, *, overwrite: bool = False) -> None:
        save_run(Path(folder), self.summary, self.reports, self.model, overwrite=overwrite)


def check_folder(folder: Path, *, overwrite: bool) -> None:
    """Make sure, before a run, that its result can be saved without destroying another."""
    earlier = [name for name in RESULT_FILES if (folder / name).exists()]
    if earlier and not overwrite:
        raise InputError(
            f"{folder} holds an earlier result ({earlier[0]}); "
            "choose another --out, or add --overwrite"
        )
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(
            f"cannot write to {folder}: {error.strerror}; choose another --out"
        ) from error


def save_run(
    folder: Path,
    summary: Summary,
    reports: Sequence[NodeReport],
    model: bytes | None,
    *,
    overwrite: bool,
) -> None:
    check_folder(folder, overwrite=overwrite)
    # Written aside first, so that a full disk leaves an earlier result whole.
    drafts = {name: folder / f".{name}.part" for name in RESULT_FILES}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for draft in drafts.values():
            draft.unlink(missing_ok=True)  # A killed save may have left another run's.
        if model is not None:
            drafts[MODEL_FILE].write_bytes(model)
        text = json.dumps({"version": SUMMARY_VERSION, **summary}, indent=2)
        drafts[SUMMARY_FILE].write_text(text + "\n", "utf-8")
        with drafts[LEDGER_FILE].open("w", newline="", encoding="utf-8") as file:
            table = csv.writer(file)
            table.writerow(["sender", "receiver", *Entry.__struct_fields__[1:]])
            for report in reports:
                for peer, *counts in map(structs.astuple, report.ledger):
                    table.writerow([node_name(report.node), node_name(peer), *counts])
        for name, draft in drafts.items():
            if draft.exists():
                draft.replace(folder / name)
            else:
                (folder / name).unlink(missing_ok=True)
    except OSError as error:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
        raise Error(f"cannot save the result in {folder}: {error.strerror}") from error

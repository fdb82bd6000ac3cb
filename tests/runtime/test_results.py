"""Reports, and the folder that a result is saved in."""

from p2pdml.runtime.report import NodeReport, summarise
from p2pdml.runtime.result import save_run
from p2pdml.runtime.saved import MODEL_FILE


def test_errors_and_loss_add_up_over_a_programs_joins_as_its_examples_do():
    first = NodeReport(0, examples=10, errors=4, loss=5.0)
    both = NodeReport(0, examples=30, errors=1, loss=2.0).after(first)
    assert (both.examples, both.errors, both.loss) == (40, 5, 7.0)


def test_what_a_killed_save_left_behind_does_not_become_the_next_runs_model(tmp_path):
    (tmp_path / f".{MODEL_FILE}.part").write_bytes(b"half of a model")
    reports = [NodeReport(0)]
    save_run(tmp_path, summarise(reports, 0.0), reports, None, overwrite=False)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["ledger.csv", "summary.json"]

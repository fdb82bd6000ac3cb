import runpy
from pathlib import Path

import joblib
import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

from p2pdml.errors import InputError
from p2pdml.learners.batch_fit import fit_copy, linear_parameters, make_subsets
from p2pdml.learners.radon_machine import RadonMachine
from p2pdml.models.radon import iterated_radon_point
from tests.learners.training import blobs, plane, shuttle

ROOT = Path(__file__).parents[2]


# The checks fit tiny unscaled samples, and skip those that need an array API library.
@pytest.mark.filterwarnings("ignore:fitting one model on all rows")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("base", [LogisticRegression(), LinearSVC(), Ridge()], ids=str)
def test_it_passes_scikit_learns_estimator_checks(base):
    check_estimator(RadonMachine(base))


@pytest.mark.parametrize("base", [LogisticRegression(), LinearSVC()], ids=str)
def test_auc_on_shuttle_is_within_a_hundredth_of_the_full_fit(base):
    x, y, test_x, test_y = shuttle()
    machine = RadonMachine(base).fit(x, y)
    full = roc_auc_score(test_y, base.fit(x, y).decision_function(test_x))
    assert (machine.height_, machine.n_subsets_) == (2, 144)
    assert roc_auc_score(test_y, machine.decision_function(test_x)) > full - 0.01


def test_two_corrupted_models_of_144_ruin_the_mean_but_not_the_radon_point():
    x, y, test_x, test_y = shuttle()
    subsets = make_subsets(y, 144, np.random.default_rng(0), by_class=True)
    fits = [fit_copy(LinearSVC(), x[rows], y[rows]) for rows, _ in subsets]
    models = np.concatenate([linear_parameters(fit) for fit in fits])

    def auc(model):
        return roc_auc_score(test_y, test_x @ model[:-1])

    clean = auc(iterated_radon_point(models))
    for corrupted in ([0, 1], [0, 12], [30, 143]):
        spoilt = models.copy()
        spoilt[corrupted] *= -1000
        assert auc(iterated_radon_point(spoilt)) > clean - 0.01
        assert auc(spoilt.mean(axis=0)) < 0.5


def test_it_works_in_a_pipeline_and_a_grid_search():
    x, y, test_x, test_y = blobs(3, rows=1500, features=3)
    names = np.array(["ash", "elm", "oak"])
    pipeline = make_pipeline(StandardScaler(), RadonMachine(LogisticRegression()))
    grid = {"radonmachine__estimator__alpha": [10, 1], "radonmachine__height": [1]}
    search = GridSearchCV(pipeline, grid, cv=2).fit(x, names[y])
    assert search.score(test_x, names[test_y]) > 0.98
    np.testing.assert_allclose(search.predict_proba(test_x).sum(axis=1), 1, rtol=1e-5)


@pytest.mark.parametrize("base", [LogisticRegression(), RidgeClassifier()], ids=str)
def test_a_class_too_rare_for_every_subset_is_still_known(base):
    x, y, test_x, test_y = blobs(2, rows=4000, features=2)
    y[:3] = 2
    machine = RadonMachine(base).fit(x, y)
    assert machine.n_subsets_ == 25
    assert list(machine.classes_) == [0, 1, 2]
    assert machine.score(test_x, test_y) > 0.98


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_regression_with_constant_columns_and_several_targets(form):
    x, y, *_ = plane(2, rows=2000)
    x = np.column_stack([x, x[:, 0], np.zeros(len(x))])
    targets = np.column_stack([y, -2 * y])
    machine = RadonMachine(Ridge()).fit(form(x), targets)
    assert machine.height_ == 1
    assert machine.score(form(x), targets) > 0.98


def test_too_little_data_gives_the_numbers_and_the_remedy():
    x, y, *_ = blobs(2, rows=200, features=30)
    message = r"33 subsets .* there are 160; .* random projection"
    with pytest.raises(InputError, match=message):
        RadonMachine(LinearSVC(), height=1).fit(x, y)
    with pytest.warns(UserWarning, match=message):
        assert RadonMachine(LinearSVC()).fit(x, y).height_ == 0


@pytest.mark.parametrize("base", [DecisionTreeClassifier(), SVC(kernel="linear")], ids=str)
def test_a_model_without_weights_of_its_own_is_refused(base):
    with pytest.raises(InputError, match="is no linear model"):
        RadonMachine(base, height=1).fit(*blobs(2)[:2])


def fitted_weights(n_jobs):
    return RadonMachine(Ridge(), n_jobs=n_jobs).fit(*plane(2, rows=4000)[:2]).coef_


def test_workers_do_not_change_the_result():
    with joblib.parallel_config(backend="threading"):
        np.testing.assert_array_equal(fitted_weights(2), fitted_weights(1))


@pytest.mark.slow
def test_it_runs_on_processes():
    np.testing.assert_allclose(fitted_weights(2), fitted_weights(1), rtol=1e-5)


@pytest.mark.slow
def test_it_runs_on_a_dask_cluster():
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
    )
    with cluster, Client(cluster) as client, joblib.parallel_config(backend="dask"):
        weights = fitted_weights(-1)
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    np.testing.assert_allclose(weights, fitted_weights(1), rtol=1e-5)


def test_the_example_fits_wide_data_through_fewer_features():
    accuracies = runpy.run_path(str(ROOT / "examples/radon_features.py"))["main"]()
    assert min(accuracies) > 0.9


def test_the_benchmark_prints_both_base_learners(capsys):
    benchmark = runpy.run_path(str(ROOT / "benchmarks/radon.py"))["main"]
    benchmark(["--rows", "3000", "--jobs", "1", "--repeats", "1"])
    assert capsys.readouterr().out.count("Radon machine, height max") == 2

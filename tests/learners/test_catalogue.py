import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse

from p2pdml.errors import InputError
from p2pdml.learners.base import Adapter, Concludes, Task
from p2pdml.learners.catalogue import check_learner, sub_model_count, wants_regression
from p2pdml.models.radon import iterated_radon_point
from p2pdml.options.learner import LEARNERS, LearnerOptions
from tests.learners.training import blobs, build, feed, plane, score, train

FACTORIES = """
def network(task):
    import torch
    return torch.nn.Sequential(
        torch.nn.Linear(task.features, 16), torch.nn.ReLU(), torch.nn.Linear(16, task.classes or 1)
    )

def own(task):
    from p2pdml.learners.linear import make_linear
    from p2pdml.options.learner import LearnerOptions
    return make_linear(LearnerOptions(), task)

def nothing():
    return None
"""
BATCH = "sklearn.svm:LinearSVC"


@pytest.fixture
def factories(tmp_path, monkeypatch):
    (tmp_path / "my_models.py").write_text(FACTORIES)
    (tmp_path / "broken.py").write_text("1 / 0")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    yield
    sys.modules.pop("my_models", None)


@pytest.mark.parametrize("name", LEARNERS)
def test_a_model_written_into_a_new_learner_predicts_the_same(name):
    regression = wants_regression(LearnerOptions(learner=name))
    data = plane(6, rows=50) if regression else blobs(2, rows=50)
    trained, new = train(data, learner=name), build(Task(6, 0 if regression else 2), learner=name)
    assert isinstance(new.adapter, Adapter)
    new.adapter.write(trained.adapter.read())
    np.testing.assert_array_equal(new.scores(data[2]), trained.scores(data[2]))
    assert new.predict(data[2]).dtype == data[3].dtype


@pytest.mark.parametrize(
    "name",
    [
        "mlp",
        pytest.param("my_models:network", marks=pytest.mark.slow),
        "sklearn.neural_network:MLPClassifier",
    ],
)
def test_the_seed_alone_decides_the_starting_model(factories, name):
    first, second, other = (
        build(Task(3, 2, seed=seed, rank=rank), learner=name).adapter.read()
        for seed, rank in [(1, 0), (1, 5), (2, 0)]
    )
    assert np.array_equal(first, second)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(
    ("name", "classes"),
    [
        ("my_models.py:own", 2),
        pytest.param("my_models:network", 0, marks=pytest.mark.slow),
        pytest.param("my_models:network", 2, marks=pytest.mark.slow),
        pytest.param("my_models:network", 3, marks=pytest.mark.slow),
        ("sklearn.linear_model:SGDClassifier", 3),
        ("sklearn.linear_model:SGDRegressor", 0),
        ("river.linear_model:LogisticRegression", 2),
        ("river.linear_model:SoftmaxRegression", 3),
        ("river.linear_model:LinearRegression", 0),
    ],
)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_factorys_model_learns_and_is_averaged(factories, name, classes, form):
    x, y, test_x, test_y = blobs(classes, 800) if classes else plane(6, rows=1500, offset=0)
    data = form(x), y, form(test_x), test_y
    learner = train(data, nodes=2, batch_size=8, learner=name)
    assert score(learner, data) > 0.85
    assert learner.scores(data[2]).shape[1:] == ((classes,) if classes > 2 else ())


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent:make", "No module named 'absent'"),
        ("absent.py:make", "no file absent.py"),
        ("broken.py:make", "ZeroDivisionError"),
        ("my_models:absent", "no function or class 'absent'"),
        ("my_models:", "no function or class"),
    ],
)
def test_a_factory_that_cannot_be_loaded_is_refused_before_the_run(factories, name, message):
    with pytest.raises(InputError, match=message):
        check_learner(LearnerOptions(learner=name))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learner": "logistik"}, "choose one of logistic"),
        ({"hidden": "8"}, "logistic has no use for --hidden"),
        ({"learner": "pa", "learning_rate": 1.0}, "no use for --learning-rate"),
        ({"learner": "mlp", "epsilon": 1.0}, "no use for --epsilon"),
        ({"learner": "mlp", "hidden": "8,,x"}, "such as 128,64"),
        ({"learner": "mlp", "hidden": "99999,99999"}, "at most"),
        ({"clip": 1.0}, "add --epsilon"),
        ({"learner": "kernel", "budget": 5, "fourier_features": 5}, "drop one"),
        ({"learner": "kernel", "sub_models": 3}, "--fourier-features"),
        ({"learner": "least-squares"}, "needs numbers"),
        ({"learner": "one-class"}, "has 3 classes"),
        ({"learner": "my_models:nothing"}, "returned a NoneType"),
        ({"learner": "my_models:own", "learning_rate": 1.0}, "only PyTorch"),
        ({"learner": "sklearn.linear_model:Ridge"}, "Ridge is no classifier"),
        ({"learner": "river.linear_model:LogisticRegression"}, "SoftmaxRegression"),
        ({"learner": BATCH}, "LinearSVC .* --protocol at-end"),
        ({"learner": "sklearn.tree:DecisionTreeClassifier", "at_end": True}, "no linear model"),
    ],
)
def test_what_makes_no_sense_is_refused_with_the_remedy(factories, settings, message):
    with pytest.raises(InputError, match=message):
        build(Task(4, 3), **settings)


@pytest.mark.parametrize("name", ["logistic", BATCH])
def test_the_radon_point_of_the_nodes_sub_models_is_a_good_model(name):
    x, y, *_ = data = blobs(2, rows=4000, features=2)
    count = sub_model_count(parameters=3, nodes=4, examples=len(y), height=None)
    models = []
    for rank in range(4):
        learner = build(Task(2, 2, rank=rank), learner=name, at_end=True, sub_models=count)
        feed(learner, x[rank::4], y[rank::4], 10)
        models += learner.conclude()
    assert len({model.tobytes() for model in models}) == 28
    learner.adapter.write(iterated_radon_point(np.array(models)))
    assert score(learner, data) > 0.98


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_batch_fit_uses_each_example_once_and_survives_a_missing_class(form):
    x, y, *_ = blobs(3)
    x, y = form(x[y != 1]), y[y != 1]
    fits = []
    for epochs in (1, 2):
        learner = build(Task(6, 3, examples=len(y)), learner=BATCH, at_end=True)
        assert isinstance(learner, Concludes)
        for _ in range(epochs):
            feed(learner, x, y, 50)
        assert learner.conclude() == []
        fits.append(learner.adapter.read())
    np.testing.assert_array_equal(*fits)
    assert (learner.predict(x) == y).mean() > 0.98


def test_too_little_data_for_a_radon_machine_gives_the_numbers_and_the_remedy():
    assert sub_model_count(parameters=10, nodes=8, examples=39_000, height=None) == 18
    assert sub_model_count(parameters=10, nodes=8, examples=39_000, height=1) == 2
    assert sub_model_count(parameters=10, nodes=12, examples=39_000, height=None) == 1
    with pytest.raises(InputError, match=r"787 subsets .* there are 4,000; .* random projection"):
        sub_model_count(parameters=785, nodes=8, examples=4000, height=None)


def test_a_linear_learner_imports_nothing_heavy():
    program = (
        "import sys; from p2pdml.learners.catalogue import *; "
        "make_learner(LearnerOptions(), Task(5, 2)); "
        "assert not {'scipy', 'sklearn', 'torch', 'river'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)

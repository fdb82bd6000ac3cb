import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier
from sklearn.linear_model import (
    LogisticRegression,
    Perceptron,
    SGDClassifier,
    SGDOneClassSVM,
    SGDRegressor,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from p2pdml.errors import InputError
from p2pdml.learners.adapters.adapt import adapt, known_labels
from p2pdml.learners.adapters.checks import check_adapter

pytestmark = pytest.mark.filterwarnings("error", "ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.default_rng(0).normal(size=(60, 3))
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
Y = X.argmax(axis=1)
GENTLE = {"learning_rate": "constant", "eta0": 0.01, "random_state": 0}
ESTIMATORS = [
    SGDClassifier(**GENTLE),
    SGDRegressor(**GENTLE),
    SGDOneClassSVM(**GENTLE),
    Perceptron(random_state=0),
    MLPClassifier((4,), random_state=0),
    MLPRegressor(hidden_layer_sizes=(4,), solver="sgd", random_state=0),
]


def name(estimator):
    return type(estimator).__name__


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("fitted", [False, True])
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=name)
def test_estimators_pass_the_conformance_suite(estimator, fitted, dtype, classes):
    model, x, y = clone(estimator), X.astype(dtype), Y % classes
    if fitted:
        model.partial_fit(x, y, **({"classes": range(classes)} if is_classifier(model) else {}))
    rows = np.random.default_rng(0).permutation(60)[:8]
    check_adapter(
        model,
        lambda: model.partial_fit(x[rows], (y[rows] + 1) % classes),
        classes=range(classes),
        features=range(3),
    )


@pytest.mark.parametrize("estimator", ESTIMATORS[:4], ids=name)
def test_joining_unfitted_does_not_change_what_is_learned(estimator):
    joined, alone = clone(estimator), clone(estimator)
    adapter = adapt(joined, classes=[0, 1, 2], features=range(3))
    for model in (joined, alone):
        model.partial_fit(X, Y, **({"classes": [0, 1, 2]} if is_classifier(model) else {}))
    assert np.array_equal(adapter.read(), adapt(alone).read())


@pytest.mark.parametrize("estimator", [ESTIMATORS[0], ESTIMATORS[1], ESTIMATORS[4]], ids=name)
@pytest.mark.parametrize("way", ["fitted", "frame", "array"])
def test_hosts_with_columns_in_another_order_get_the_same_predictions(estimator, way):
    one, other = clone(estimator).fit(FRAME, Y), clone(estimator)
    order = ["c", "a", "b"]
    shuffled = FRAME[order].to_numpy() if way == "array" else FRAME[order]
    if way == "fitted":
        other.fit(shuffled, Y)
    source = adapt(one)
    columns = order if way == "array" else None
    target = adapt(other, classes=[0, 1, 2], features=["a", "b", "c"], columns=columns)
    assert source.layout == target.layout
    target.write(source.read())
    other.partial_fit(shuffled, Y, sample_weight=np.full(60, 1e-9))
    # The first batch settles the order of columns; the values written before it must follow.
    assert target.read() == pytest.approx(source.read(), abs=0.01)
    target.write(source.read())
    assert other.predict(shuffled) == pytest.approx(one.predict(FRAME))


@pytest.mark.parametrize("seen", [["ant", "cat"], ["ant", "cat", "dog"]])
def test_a_host_that_missed_classes_gains_them_and_keeps_what_it_knew(seen):
    y = np.array(seen)[Y % len(seen)]
    model = SGDClassifier(**GENTLE).fit(X, y)
    assert known_labels(model) == (seen, [])
    before, everyone = model.decision_function(X), ["ant", "bee", "cat", "dog"]
    adapter = adapt(model, classes=everyone)
    assert adapter.layout == adapt(SGDClassifier(), classes=everyone, features=range(3)).layout
    assert model.decision_function(X)[:, 2] == pytest.approx(
        before if len(seen) == 2 else before[:, 1]
    )
    model.partial_fit(X, ["bee"] * 60)
    assert adapter.read()[3:6].any()


def test_hosts_with_other_classes_differ_in_layout():
    one, other = (adapt(SGDClassifier().fit(X, Y + shift)) for shift in (0, 1))
    assert one.layout != other.layout


@pytest.mark.parametrize("fitted", [False, True])
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=name)
def test_fit_after_join_is_refused_because_it_discards_the_average(estimator, fitted):
    model = clone(estimator).set_params(max_iter=2)
    adapter = adapt(model.fit(X, Y) if fitted else model, classes=[0, 1, 2], features=range(3))
    model.fit(X, Y)
    with pytest.raises(InputError, match=f"{name(model)} .*train with partial_fit"):
        adapter.read()


@pytest.mark.parametrize("estimator", [ESTIMATORS[0], ESTIMATORS[1], ESTIMATORS[4]], ids=name)
def test_a_warm_fit_goes_on_from_the_average(estimator):
    model = clone(estimator).set_params(warm_start=True, max_iter=1)
    check_adapter(model, lambda: model.fit(X, Y), classes=[0, 1, 2], features=range(3))


def test_an_estimator_can_join_again_before_its_first_batch():
    model = SGDRegressor()
    adapt(model, features=range(3))
    adapter = adapt(model)
    model.partial_fit(X.astype(np.float32), Y)
    assert adapter.read().all()


def test_a_host_with_no_data_can_predict_and_save_its_model():
    model = SGDClassifier()
    adapt(model, classes=["no", "yes"], features=range(3)).write(np.array([1.0, 0, 0, 0]))
    saved = pickle.dumps(model)
    assert b"p2pdml" not in saved
    for twin in (pickle.loads(saved), copy.deepcopy(model)):
        assert list(twin.predict(X) == "yes") == list(X[:, 0] > 0)
        twin.partial_fit(X, ["no"] * 60)
    assert model.coef_.tolist() == [[1, 0, 0]]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (DecisionTreeClassifier(), "DecisionTreeClassifier cannot be averaged"),
        (LogisticRegression(), "only fit, which would discard the average"),
        (GaussianNB(), "GaussianNB cannot be averaged"),
        (make_pipeline(StandardScaler(), SGDClassifier()), r"peer\.standardizer\(X\)"),
        (SGDClassifier(average=True), "average .* set it to False"),
        (MLPClassifier(solver="lbfgs"), "lbfgs"),
    ],
)
def test_what_cannot_be_averaged_is_refused_before_the_network_is_asked(model, message):
    with pytest.raises(InputError, match=message):
        known_labels(model)


@pytest.mark.parametrize(
    ("make", "labels", "message"),
    [
        (SGDClassifier, {"features": range(3)}, r"join\(classes="),
        (SGDRegressor, {}, r"join\(features="),
        (SGDClassifier, {"classes": [1, "1"], "features": [0]}, "mix text and numbers"),
        (lambda: SGDRegressor().fit(FRAME, Y), {"features": list("abcd")}, "features 'd'"),
        (lambda: SGDRegressor().fit(X, Y), {"features": list("abc")}, "no names here"),
        (lambda: SGDRegressor().fit(X, Y), {"features": range(4)}, "fitted on 3 columns"),
        (lambda: MLPClassifier(max_iter=1).fit(X, Y), {"classes": range(4)}, "classes 3"),
    ],
)
def test_what_hosts_could_not_agree_on_is_refused_with_the_remedy(make, labels, message):
    with pytest.raises(InputError, match=message):
        adapt(make(), **labels)


@pytest.mark.parametrize(("features", "x"), [(list("abc"), X), (range(3), FRAME)])
def test_columns_whose_order_cannot_be_checked_are_refused(features, x):
    model = SGDRegressor()
    adapt(model, features=features)
    with pytest.raises(InputError, match=r"join\(features="):
        model.partial_fit(x, Y)

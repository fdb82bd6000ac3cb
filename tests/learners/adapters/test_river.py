import itertools

import numpy as np
import pytest
from river import compose, feature_extraction, multiclass, optim, preprocessing, tree
from river import linear_model as linear

from p2pdml.errors import InputError
from p2pdml.learners.adapters.adapt import adapt, known_labels
from p2pdml.learners.adapters.checks import check_adapter

FEATURES = list("abcdef")
VALUES = np.random.default_rng(0).normal(size=(40, 6)).tolist()
ROWS = [dict(zip(FEATURES, row, strict=True)) for row in VALUES]
MODELS = [
    linear.LinearRegression(),
    linear.LogisticRegression(optim.Adam(), initializer=optim.initializers.Normal(seed=0)),
    linear.LogisticRegression(optim.NesterovMomentum(), l1=0.001),
    linear.Perceptron(),
    linear.PAClassifier(),
    linear.PARegressor(),
    linear.ALMAClassifier(),
    linear.SoftmaxRegression(),
    multiclass.OneVsRestClassifier(linear.LogisticRegression()),
    preprocessing.PredClipper(linear.LinearRegression(), 0, 1),
    compose.Select("a", "b") | feature_extraction.PolynomialExtender() | linear.LinearRegression(),
    (compose.Prefixer("p_") + (compose.Select("a") | compose.Suffixer("_s"))) | linear.Perceptron(),
    preprocessing.FeatureHasher(16, seed=1) | linear.LogisticRegression(),
]


def name(model):
    return type(model).__name__


@pytest.mark.parametrize("template", MODELS, ids=name)
def test_models_pass_the_conformance_suite(template):
    model, rows = template.clone(), itertools.cycle(ROWS)

    def train():
        model.learn_one(next(rows), False)
        model.learn_one(next(rows), True)

    check_adapter(model, train, classes=[False, True], features=FEATURES)


@pytest.mark.parametrize("template", MODELS, ids=name)
def test_hosts_that_met_features_and_classes_in_other_orders_predict_alike(template):
    one, other = template.clone(), template.clone()
    other.learn_one(dict(reversed(ROWS[0].items())), True)
    source, target = (adapt(m, classes=[False, True], features=FEATURES) for m in (one, other))
    assert source.layout == target.layout
    for row in ROWS:
        one.learn_one(row, row["a"] > 0)
    target.write(source.read())
    predictions = [float(one.predict_one(row)) for row in ROWS]
    assert len(set(predictions)) > 1
    assert [float(other.predict_one(row)) for row in ROWS] == pytest.approx(predictions)


def test_a_model_tells_what_it_has_met_and_keeps_it():
    model = linear.SoftmaxRegression()
    model.learn_one({"b": 1.0}, "cat")
    model.learn_one({"a": 1.0}, "ant")
    classes, features = known_labels(model)
    assert (sorted(classes), sorted(features)) == (["ant", "cat"], ["a", "b"])
    before = model.weights["ant"]["a"]
    adapter = adapt(model, classes=["ant", "bee", "cat"], features=["a", "b", "c"])
    assert adapter.read()[0] == before != 0
    assert list(model.predict_proba_one({"a": 1.0})) == ["ant", "bee", "cat"]


def test_a_model_of_one_feature_works():
    model = linear.LinearRegression()
    adapt(model, features=["x"]).write(np.array([2.0, 1.0]))
    assert model.predict_one({"x": 3}) == 7
    assert adapt(model).read().tolist() == [2, 1]


def test_one_hot_categories_are_given_by_their_encoded_names():
    model = preprocessing.OneHotEncoder() | linear.LogisticRegression()
    adapter = adapt(model, features=["colour_red", "colour_blue"])
    model.learn_one({"colour": "red"}, True)
    assert adapter.read().any()
    model.learn_one({"colour": "green"}, True)
    with pytest.raises(InputError, match="'colour_green' turned up after join"):
        adapter.read()


@pytest.mark.parametrize("template", MODELS[:10], ids=name)
def test_a_feature_that_turns_up_after_join_is_refused_by_name(template):
    model = template.clone()
    adapter = adapt(model, classes=[False, True], features=FEATURES)
    model.predict_one({"only predicted": 1.0})
    adapter.read()
    for label in (False, True):
        model.learn_one({"late": 1.0}, label)
    with pytest.raises(InputError, match=r"'late' turned up after join.*join\(features="):
        adapter.read()


@pytest.mark.parametrize("template", MODELS[7:9], ids=name)
def test_classes_must_be_known_at_join(template):
    with pytest.raises(InputError, match=r"join\(classes="):
        adapt(template.clone(), features=FEATURES)
    adapter = adapt(model := template.clone(), classes=[1, 2], features=FEATURES)
    model.learn_one(ROWS[0], 3)
    with pytest.raises(InputError, match=r"class 3 turned up after join"):
        adapter.read()


def test_features_must_be_known_at_join():
    with pytest.raises(InputError, match=r"join\(features="):
        adapt(linear.LinearRegression())


def test_hosts_that_hash_with_other_seeds_differ_in_layout():
    one, other = (
        adapt(preprocessing.FeatureHasher(8, seed=seed) | linear.Perceptron()) for seed in (1, 2)
    )
    assert one.layout != other.layout


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (preprocessing.StandardScaler() | linear.Perceptron(), r"StandardScaler.*standardizer"),
        (
            (compose.Select("a") + (compose.Select("b") | preprocessing.MinMaxScaler()))
            | linear.Perceptron(),
            r"MinMaxScaler.*standardizer",
        ),
        (preprocessing.TargetStandardScaler(linear.LinearRegression()), "TargetStandardScaler"),
        (feature_extraction.TFIDF() | linear.Perceptron(), "TFIDF cannot be averaged"),
        (feature_extraction.RBFSampler(seed=1) | linear.Perceptron(), "RBFSampler"),
        (preprocessing.FeatureHasher(8) | linear.Perceptron(), "give it a seed"),
        (tree.HoeffdingTreeClassifier(), "HoeffdingTreeClassifier cannot be averaged"),
        (linear.BayesianLinearRegression(), "BayesianLinearRegression cannot be averaged"),
        (linear.LogisticRegression(optim.FTRLProximal()), "FTRLProximal .* discards the average"),
    ],
)
def test_what_cannot_be_averaged_is_refused_before_the_network_is_asked(model, message):
    with pytest.raises(InputError, match=message):
        known_labels(model)

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import SVC

from p2pdml.data.generators import GENERATORS
from p2pdml.data.predict import read_features
from p2pdml.errors import InputError
from tests.data.common import dealt, dense, stacked, write


def literals(x, y):
    """The features that are never on in a negative example."""
    return ~x[y == 0].any(axis=0)


@pytest.mark.parametrize("name", GENERATORS)
def test_a_stream_resumes_at_any_step_and_differs_by_rank(tmp_path, name):
    run = dealt(tmp_path, f"{name}:drift=0.01", nodes=2, rounds=700, batch_size=3)
    x, y = run.training()
    assert x.shape == (2100, run.schema.features) and x.dtype == np.float32
    assert y.dtype == (np.int64 if run.schema.classes else np.float64)
    for start in (1, 218, 699):
        rest = stacked(run.shares[0].batches(run.schema, start))
        assert np.array_equal(rest[0], x[3 * start :]) and np.array_equal(rest[1], y[3 * start :])
    assert not list(run.shares[0].batches(run.schema, 700))
    assert not np.array_equal(run.training(1)[0], x)
    assert run.shares[0].drifts == run.shares[1].drifts != ()
    assert np.array_equal(run.held_out(0)[0], run.held_out(1)[0])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("seed", range(8))
def test_every_rank_labels_by_one_disjunction_that_is_never_empty(tmp_path, seed):
    run = dealt(tmp_path, "disjunctions:d=2", nodes=2, seed=seed)
    z = literals(*run.training(0))
    x, y = run.training(1)
    assert z.any() and np.array_equal(x[:, z].any(axis=1), y)


def test_the_concept_changes_exactly_at_the_reported_steps(tmp_path):
    run = dealt(tmp_path, "drifting-disjunctions:d=20,every=777", rounds=2000)
    assert list(run.shares[0].drifts) == [778, 1555]
    x, y = run.training()
    concepts = [literals(x[a:b], y[a:b]) for a, b in ((0, 777), (777, 1554), (1554, 2000))]
    for z, rows in zip(concepts, np.split(np.arange(2000), [777, 1554]), strict=True):
        assert np.array_equal(x[rows][:, z].any(axis=1), y[rows])
    assert not np.array_equal(concepts[0], concepts[2])
    assert np.array_equal(literals(*run.held_out()), concepts[2])


def test_two_layer_data_is_noisy_but_suits_a_linear_model(tmp_path):
    run = dealt(tmp_path, "two-layer:drift=0")
    x, y = run.training()
    assert set(np.unique(x)) == {-1, 1}
    assert 0.7 < LogisticRegression(alpha=100).fit(x, y).score(*run.held_out()) < 1


def test_regression_has_the_offset_and_noise_asked_for(tmp_path):
    x, y = dealt(tmp_path, "regression:offset=100,noise=0.5").training()
    model = LinearRegression().fit(x, y)
    assert model.intercept_ == pytest.approx(100, abs=0.1)
    assert np.std(y - model.predict(x)) == pytest.approx(0.5, rel=0.1)


def test_the_checkerboard_needs_a_kernel(tmp_path):
    x, y = dealt(tmp_path, "checkerboard").training()
    assert LogisticRegression().fit(x[:1000], y[:1000]).score(x[1000:], y[1000:]) < 0.65
    assert SVC(gamma=1).fit(x[:1000], y[:1000]).score(x[1000:], y[1000:]) > 0.9


@pytest.mark.parametrize("text", ["1,0\n", "1,0,1\n", "x2,x1\n0,1\n", "a,b,label\n1,0,1\n"])
def test_a_model_of_a_generator_predicts_from_a_file(tmp_path, text):
    schema = dealt(tmp_path, "disjunctions:d=2").schema
    assert dense(read_features(write(tmp_path, text), schema)).tolist() == [[1, 0]]


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        ("disjunction", {}, "did you mean disjunctions"),
        ("disjunctions:dim=3", {}, "no setting 'dim'"),
        ("disjunctions:d=0.5", {}, "d must be a whole number"),
        ("two-layer", {"rounds": 10**9}, "concept drifts"),
        ("disjunctions", {"epochs": 2}, "use --rounds"),
        ("disjunctions", {"partition": "shards:2"}, "is for files"),
        ("disjunctions", {"partition": "dirichlet:-1"}, "is not one of"),
        ("disjunctions", {"regression": True}, "classes to predict"),
        ("regression", {"regression": False}, "least-squares"),
        ("-", {}, "cannot be dealt"),
    ],
)
def test_bad_choices_of_data_are_refused_with_a_remedy(tmp_path, data, settings, message):
    with pytest.raises(InputError, match=message):
        dealt(tmp_path, data, **settings)

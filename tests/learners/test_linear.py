import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import SGDClassifier

from p2pdml.learners.base import Task
from p2pdml.learners.linear import LinearFunction, RowLearner
from p2pdml.learners.online import OnlineLearner
from p2pdml.learners.rules import choose_objective
from p2pdml.options.learner import LearnerOptions
from tests.learners.training import blobs, build, feed, plane, score, shuttle, train

CLASSIFIERS = ["logistic", "svm", "perceptron", "pa"]
REGRESSORS = ["least-squares", "svr", "pa"]
CASES = [(name, k) for name in CLASSIFIERS for k in (2, 3)] + [(name, 0) for name in REGRESSORS]


def small(classes):
    return blobs(classes, rows=150) if classes else plane(6, rows=150)


def test_default_logistic_reaches_99_percent_on_shuttle_over_eight_nodes():
    assert score(train(shuttle(), nodes=8), shuttle()) >= 0.99


@pytest.mark.parametrize("name", CLASSIFIERS)
@pytest.mark.parametrize("classes", [2, 4])
def test_every_classifier_separates_any_number_of_classes(name, classes):
    data = blobs(classes)
    learner = train(data, learner=name)
    assert score(learner, data) > 0.95
    assert learner.scores(data[2]).shape == ((100,) if classes == 2 else (100, classes))


@pytest.mark.parametrize(("name", "loss"), [("logistic", "log_loss"), ("svm", "hinge")])
def test_steps_match_scikit_learn(name, loss):
    x, y, *_ = data = blobs(2)
    theirs = SGDClassifier(
        loss, penalty=None, learning_rate="invscaling", eta0=0.3, shuffle=False
    ).partial_fit(x.astype(float), y, classes=[0, 1])
    ours = train(data, learner=name, learning_rate=0.3).adapter.read()
    np.testing.assert_allclose(ours, [*theirs.coef_[0], *theirs.intercept_], atol=1e-4)


@pytest.mark.parametrize(("name", "classes"), CASES)
def test_averaging_every_step_equals_serial_mini_batch_sgd(name, classes):
    """Proposition 3.22. The rate stays the same, since a batch takes its mean step."""
    settings = {} if name == "pa" else {"learning_rate": 0.2, "regularisation": 0.1}
    data = small(classes)
    averaged = train(data, nodes=4, period=1, batch_size=3, learner=name, **settings)
    serial = train(data, batch_size=12, learner=name, **settings)
    np.testing.assert_allclose(averaged.adapter.read(), serial.adapter.read(), atol=1e-4)


@pytest.mark.parametrize(("name", "classes"), [case for case in CASES if case[1] < 3])
def test_the_quick_path_for_one_row_takes_the_same_steps(name, classes):
    options, task = LearnerOptions(learner=name, regularisation=0.01), Task(6, classes)
    first, second = (LinearFunction(6, 1, intercept=True) for _ in range(2))
    quick = RowLearner(options, choose_objective(options, task), first)
    general = OnlineLearner(options, choose_objective(options, task), second, intercept=True)
    x, y, *_ = small(classes)
    np.testing.assert_allclose(feed(quick, x, y), feed(general, x, y), rtol=1e-3)
    np.testing.assert_allclose(quick.adapter.read(), general.adapter.read(), atol=1e-3)


@pytest.mark.parametrize(("name", "classes"), CASES)
@pytest.mark.parametrize("batch_size", [1, 7])
def test_sparse_rows_give_the_same_model_as_dense_ones(name, classes, batch_size):
    x, y, *_ = small(classes)
    x = np.where(x > 0.5, x, np.float32(0))
    dense, thin = (build(Task(6, classes), learner=name) for _ in range(2))
    feed(dense, x, y, batch_size)
    feed(thin, sparse.csr_array(x), y, batch_size)
    np.testing.assert_allclose(thin.scores(sparse.csr_array(x)), dense.scores(x), atol=1e-3)


@pytest.mark.parametrize("name", REGRESSORS)
@pytest.mark.parametrize(("features", "scale"), [(1, 1), (300, 1), (10, 1e4), (10, 1e-2)])
def test_default_regression_suits_any_width_and_scale_of_target(name, features, scale):
    data = plane(features, rows=4000, scale=scale)
    assert score(train(data, learner=name), data) > 0.9


def test_least_squares_finds_an_offset_target_within_ten_steps():
    x, y, test_x, _ = plane(200)
    assert train((x[:10], y[:10]), learner="least-squares").predict(test_x).mean() == pytest.approx(
        100, abs=1
    )


@pytest.mark.parametrize("settings", [{}, {"learning_rate": 1e6}, {"delay": 20}, {"batch_size": 8}])
def test_least_squares_does_not_diverge_on_outliers(settings):
    x, y, *test = plane(10)
    x[::50] *= 1e4
    assert score(train((x, y), learner="least-squares", **settings), (x, y, *test)) > 0.5


@pytest.mark.parametrize(("variant", "size"), [("hard", 1 / 25), ("I", 0.01), ("II", 1 / 75)])
def test_passive_aggressive_updates_are_crammers(variant, size):
    settings = {} if variant == "hard" else {"aggressiveness": 0.01}
    learner = build(Task(2, 2), learner="pa", pa_variant=variant, no_intercept=True, **settings)
    feed(learner, np.float32([[0, 0], [3, 4]]), np.array([1, 1]))
    np.testing.assert_allclose(learner.adapter.read(), [3 * size, 4 * size], rtol=1e-6)


def test_svr_leaves_errors_within_its_tube_alone():
    learner = build(Task(1, 0), learner="svr", tube=0.5, learning_rate=0.1, no_intercept=True)
    assert learner.learn(np.float32([[1]]), np.array([0.4]), 1) == (0, 0)
    assert learner.learn(np.float32([[1]]), np.array([-2.0]), 4) == (1.5, 0)
    assert learner.adapter.read() == pytest.approx([-0.05])


def test_the_averaged_perceptron_predicts_with_the_mean_of_its_weights():
    x, y, *_ = blobs(2)
    y[::9] ^= 1
    plain, averaged = (
        build(Task(6, 2), learner="perceptron", constant_rate=True, averaged=averages)
        for averages in (False, True)
    )
    history = []
    for step in range(len(y)):
        feed(plain, x[step : step + 1], y[step : step + 1])
        history.append(plain.scores(x))
    feed(averaged, x, y)
    np.testing.assert_allclose(averaged.scores(x), np.mean(history, axis=0), atol=1e-3)


def test_delayed_sgd_applies_an_old_gradient_at_the_present_rate():
    x, y, *_ = data = blobs(2)
    weights, gradients = np.zeros(6), []
    for step, (row, label) in enumerate(zip(x, y, strict=True), 1):
        gradients.append((1 / (1 + np.exp(-row @ weights)) - label) * row)
        if step > 5:
            weights -= gradients[-6] / np.sqrt(step)
    learner = train(data, delay=5, no_intercept=True)
    np.testing.assert_allclose(learner.adapter.read(), weights, atol=1e-4)


def test_a_zero_model_is_200_bytes_and_predicts_the_second_class():
    learner = build(Task(50, 2), learner="svm", no_intercept=True)
    blank = np.zeros((1, 50), np.float32)
    assert learner.adapter.read().tobytes() == bytes(200)
    assert learner.learn(blank, np.array([0]), 1) == (1.0, 1)
    assert learner.predict(blank) == [1]

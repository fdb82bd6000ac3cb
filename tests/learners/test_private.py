import numpy as np
import pytest
from scipy.stats import norm

from p2pdml.errors import Error
from p2pdml.learners import private
from p2pdml.learners.base import Task
from tests.learners.training import blobs, build, feed, score, shuttle, train

pytestmark = pytest.mark.slow


@pytest.fixture
def no_noise(monkeypatch):
    monkeypatch.setattr(private, "secret_normals", np.zeros)


@pytest.mark.parametrize(("steps", "epochs"), [(None, 1), (3, 1), (4, 2), (30, 10)])
def test_the_noise_gives_epsilon_for_one_use_of_an_example_an_epoch(steps, epochs):
    task = Task(2, 2, examples=10, steps=steps)
    learner = build(task, epsilon=2.0, privacy_delta=1e-5, clip=3.0, batch_size=4)
    # The exact curve of the Gaussian mechanism (Balle and Wang, 2018).
    shift = np.sqrt(epochs) * 2 * 3.0 / learner.noise
    delta = norm.cdf(shift / 2 - 2 / shift) - np.exp(2) * norm.cdf(-shift / 2 - 2 / shift)
    assert delta == pytest.approx(1e-5, rel=1e-3)


def test_every_parameter_gets_that_noise_and_the_seed_does_not_repeat_it():
    pair = [build(Task(50_000, 2), epsilon=1.0, learning_rate=1.0) for _ in range(2)]
    for learner in pair:
        learner.learn(np.zeros((1, 50_000), np.float32), np.array([0]), 1)
    first, second = (learner.adapter.read() for learner in pair)
    assert first.std() == pytest.approx(pair[0].noise, rel=0.03)
    assert first[-1] != second[-1]
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.04


@pytest.mark.parametrize(("name", "classes"), [("logistic", 3), ("svm", 2), ("least-squares", 0)])
@pytest.mark.parametrize("size", [1.0, 1e6, 3e38])
def test_no_example_moves_the_model_by_more_than_the_clip(no_noise, name, classes, size):
    learner = build(Task(4, classes), learner=name, epsilon=1.0, clip=0.5, learning_rate=1.0)
    learner.adapter.write(start := np.linspace(-9, 9, len(learner.adapter.read()), dtype="f4"))
    learner.learn(np.full((1, 4), size, np.float32), np.array([1 if classes else 1e12]), 1)
    assert np.linalg.norm(learner.adapter.read() - start) <= 0.5001


@pytest.mark.parametrize("settings", [{}, {"averaged": True}, {"sub_models": 2}])
def test_losses_and_errors_are_not_reported(settings):
    assert not feed(build(Task(6, 2), epsilon=1.0, **settings), *blobs(2, rows=20)[:2]).any()


def test_an_epoch_that_was_not_accounted_for_is_refused():
    x, y, *_ = blobs(2, rows=10)
    learner = build(Task(6, 2, examples=8, steps=8), epsilon=1.0)
    feed(learner, x, y)
    with pytest.raises(Error, match="budget is spent"):
        feed(learner, x, y)


def test_a_private_model_is_still_useful(monkeypatch):
    monkeypatch.setattr(private, "secret_normals", np.random.default_rng(0).standard_normal)
    assert score(train(shuttle(), nodes=4, epsilon=1.0, batch_size=64), shuttle()) > 0.99

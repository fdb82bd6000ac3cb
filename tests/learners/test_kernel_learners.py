import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KernelDensity

from p2pdml.errors import InputError
from p2pdml.learners.base import HasSpace, Task
from p2pdml.runtime.simulator import simulate
from tests.learners.training import blobs, build, feed, rings, score, shuttle, split, train


@pytest.mark.parametrize("name", ["kernel", "kernel-pa"])
@pytest.mark.parametrize(
    "settings", [{"budget": 32}, {"budget": 96, "budget_by": "truncation"}, {"local": False}]
)
def test_kernel_models_of_bounded_size_beat_linear_ones(name, settings):
    data = rings()
    learner = train(data, learner=name, **settings)
    assert score(learner, data) > 0.9 > 0.65 > score(train(data), data)
    assert len(learner.adapter.read()) <= settings.get("budget", 1024)


def test_several_classes_and_sparse_rows():
    x, y, test_x, test_y = blobs(4, rows=250)
    data = sparse.csr_array(x), y, sparse.csr_array(test_x), test_y
    assert score(train(data, learner="kernel", batch_size=2), data) > 0.95


@pytest.mark.parametrize("local", [True, False])
def test_regression_follows_a_curve_far_from_zero(local):
    x = np.random.default_rng(0).uniform(-3, 3, (600, 1))
    data = split(x, 100 + np.sin(x[:, 0]))
    assert score(train(data, learner="kernel", local=local), data) > 0.95


def test_support_vectors_leave_a_host_only_when_the_user_allows_it():
    def has_support_vectors(**settings):
        return isinstance(build(Task(2, 2), learner="kernel", **settings).adapter, HasSpace)

    assert not has_support_vectors(local=False)
    assert not has_support_vectors(local=True, fourier_features=8)
    assert has_support_vectors(local=False, share_support_vectors=True)
    assert has_support_vectors(local=True)
    with pytest.raises(InputError, match="--share-support-vectors"):
        has_support_vectors(local=False, budget=10)


@pytest.mark.parametrize("local", [True, False])
def test_one_class_finds_outliers_without_their_labels(local):
    x, y, test_x, test_y = shuttle()
    learner = build(Task(9, 2), learner="one-class", outlier_share=0.1, local=local)
    feed(learner, x[:4000], np.zeros_like(y[:4000]), 8)
    assert roc_auc_score(test_y, learner.scores(test_x)) > 0.95
    assert learner.predict(test_x).mean() == pytest.approx(0.1, abs=0.03)


@pytest.mark.parametrize(
    ("settings", "tolerance"),
    [({"budget": 400}, 1e-5), ({"budget": 64}, 0.01), ({"fourier_features": 4096}, 0.02)],
)
def test_density_is_the_kernel_density_estimate(settings, tolerance):
    x, y, test_x, _ = rings(500)
    learner = build(Task(2, 0), learner="density", bandwidth=0.5, **settings)
    feed(learner, x, y.astype(float), 4)
    expected = np.exp(KernelDensity(bandwidth=0.5).fit(x).score_samples(test_x))
    np.testing.assert_allclose(learner.predict(test_x), expected, atol=tolerance)


@pytest.mark.slow
def test_dynamic_averaging_of_kernel_models_needs_a_fifth_of_the_bytes_at_delta_2():
    run = {"data": "checkerboard", "learner": "kernel", "budget": 64, "nodes": 4, "rounds": 3000}
    dynamic = simulate(**run, delta="2").summary
    periodic = simulate(**run, protocol="periodic").summary
    assert dynamic["bytes"]["total"] * 5 <= periodic["bytes"]["total"]
    assert dynamic["errors"] <= periodic["errors"] + 0.015 * periodic["examples"]
    assert dynamic["test"]["accuracy"] > periodic["test"]["accuracy"] - 0.005 > 0.95
    assert len({node["model_digest"] for node in dynamic["nodes"]}) == 1

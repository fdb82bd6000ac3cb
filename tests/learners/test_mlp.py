import numpy as np
import pytest
from scipy import sparse

from p2pdml.learners.base import Task
from tests.learners.training import blobs, build, feed, mnist, plane, rings, score, train


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
@pytest.mark.parametrize("batch_size", [1, 10])
def test_defaults_learn_mnist_in_one_epoch(optimizer, batch_size):
    learner = train(mnist(), learner="mlp", optimizer=optimizer, batch_size=batch_size)
    assert score(learner, mnist()) > 0.85


def test_it_learns_what_no_line_separates():
    data = rings(3000)
    learner = train(data, learner="mlp", hidden="16,16", nodes=2)
    assert score(learner, data) > 0.93
    assert ((learner.scores(data[2]) > 0) == learner.predict(data[2])).all()


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
@pytest.mark.parametrize("scale", [1e-2, 1e5])
def test_regression_suits_any_scale_of_target(optimizer, scale):
    data = plane(5, rows=1200, scale=scale)
    assert score(train(data, learner="mlp", optimizer=optimizer), data) > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sgd", "adam"])
def test_steps_match_pytorch(name):
    import torch

    kind = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam}[name]
    x, y, *_ = blobs(3, rows=100)
    ours = build(Task(6, 3), learner="mlp", hidden="5,4", optimizer=name, learning_rate=0.01)
    tensors = [torch.tensor(view, requires_grad=True) for view in ours.adapter.views()]
    optimizer = kind(tensors, lr=0.01)
    for rows, labels in zip(torch.tensor(x).split(8), torch.tensor(y).split(8), strict=True):
        hidden = ((rows @ tensors[0] + tensors[1]).relu() @ tensors[2] + tensors[3]).relu()
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(hidden @ tensors[4] + tensors[5], labels).backward()
        optimizer.step()
    feed(ours, x, y, 8)
    theirs = np.concatenate([tensor.detach().numpy().ravel() for tensor in tensors])
    np.testing.assert_allclose(ours.adapter.read(), theirs, atol=1e-5)


def test_sparse_rows_give_the_same_model_as_dense_ones():
    x, y, *_ = blobs(3, rows=100)
    x = np.maximum(x, 0)
    dense, thin = (build(Task(6, 3), learner="mlp") for _ in range(2))
    feed(dense, x, y, 4)
    feed(thin, sparse.csr_array(x), y, 4)
    np.testing.assert_allclose(thin.adapter.read(), dense.adapter.read(), atol=1e-5)

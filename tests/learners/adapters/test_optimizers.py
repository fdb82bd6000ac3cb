"""Sharing the second moment of PyTorch's optimisers."""

import numpy as np
import pytest
import torch
from torch import nn, optim

import p2pdml
from p2pdml.learners.adapters.adapt import adapt
from p2pdml.learners.adapters.optimizers import find_moments
from tests.commands import script, summary_of, told

ADAPTIVE = [
    *(optim.Adam, optim.AdamW, optim.NAdam, optim.RAdam, optim.Adamax),
    *(optim.RMSprop, optim.Adagrad, optim.Adadelta, optim.Adafactor),
]


def take_step(model, optimizer):
    optimizer.zero_grad()
    (3 * sum(parameter.sum() for parameter in model.parameters())).backward()
    optimizer.step()


@pytest.mark.parametrize("kind", ADAPTIVE)
def test_an_optimiser_is_found_at_its_first_step_and_takes_a_shared_moment(kind):
    model, other = nn.Linear(4, 3), nn.Linear(4, 3)
    with find_moments(adapt(model), []) as moments:
        take_step(other, kind(other.parameters()))
        assert moments.update_count == 0 and moments.read() is None
        take_step(model, kind(model.parameters()))
        moment = moments.read()
        assert moment.shape == (15,) and moment.max() == pytest.approx(
            3 if kind is optim.Adamax else 9
        )
        moments.write(4 * moment)
        np.testing.assert_allclose(moments.read(), 4 * moment, rtol=1e-6)


def test_the_newest_optimiser_of_a_parameter_replaces_the_one_before():
    model = nn.Linear(4, 3)
    with find_moments(adapt(model), []) as moments:
        take_step(model, optim.Adam(model.parameters()))
        take_step(model, optim.SGD(model.parameters()))
        assert moments.update_count == 2 and moments.read() is None


@pytest.mark.parametrize(("kind", "expected_move"), [(optim.Adam, 0.2), (optim.SGD, 0.3)])
def test_only_an_adaptive_step_is_scaled_and_the_users_rate_is_unchanged(kind, expected_move):
    model = nn.Linear(1, 1)
    optimizer = kind(model.parameters(), lr=0.1)
    with find_moments(adapt(model), [optimizer]) as moments:
        take_step(model, optimizer)
        moments.read()
        moments.rate_scale, before = 2.0, model.bias.item()
        take_step(model, optimizer)
        assert before - model.bias.item() == pytest.approx(expected_move, rel=1e-4)
        assert optimizer.param_groups[0]["lr"] == 0.1


def test_no_optimiser_is_adopted_after_the_block():
    model = nn.Linear(4, 3)
    with find_moments(adapt(model), []) as moments:
        pass
    take_step(model, optim.Adam(model.parameters()))
    assert moments.update_count == 0


@pytest.mark.parametrize(
    ("model", "optimizer", "cause"),
    [
        (nn.Linear(1, 1), "adam", "cannot be a str"),
        (nn.Linear(1, 1), optim.Adam([torch.zeros(1)]), "trains no parameter of this model"),
        ({"w": np.zeros(1)}, optim.Adam([torch.zeros(1)]), "trains no parameter of this model"),
    ],
)
def test_an_optimiser_that_cannot_be_the_models_is_refused(model, optimizer, cause):
    with (
        pytest.raises(p2pdml.InputError, match=cause),
        p2pdml.join(model, steps=1, optimizer=optimizer),
    ):
        pass


def test_adam_on_unlike_sites_ends_within_a_point_of_pooled_adam(tmp_path):
    source = """
        import torch
        from sklearn.datasets import load_digits
        from torch import nn
        rows = np.random.default_rng(1).permutation(np.column_stack(load_digits(return_X_y=True)))
        features, labels = torch.tensor(rows[:, :-1] / 16).float(), torch.tensor(rows[:, -1]).long()
        indices = torch.arange(500, len(rows))
        if p2pdml.size() > 1:
            indices = indices[(labels[indices] >= 6) == bool(rank)]
        accuracies = []
        for seed in range(4):
            torch.manual_seed(seed)
            model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))
            optimizer = torch.optim.Adam(model.parameters(), 2e-3)
            epochs = [indices[torch.randperm(len(indices))] for _ in range(20)]
            batches = torch.cat(epochs).split(32)
            given = optimizer if seed % 2 else None
            with p2pdml.join(model, steps=len(batches), optimizer=given) as peer:
                for batch in batches:
                    optimizer.zero_grad()
                    nn.functional.cross_entropy(model(features[batch]), labels[batch]).backward()
                    optimizer.step()
                    peer.step()
            accuracies.append((model(features[:500]).argmax(1) == labels[:500]).float().mean())
        tell(float(np.mean(accuracies)))
    """
    summary_of("launch", "--nodes", 1, *script(tmp_path, source))
    (pooled,) = told(tmp_path)
    assert "moments" in summary_of("launch", "--nodes", 2, *script(tmp_path, source))["kinds"]
    assert told(tmp_path)[0] >= pooled - 0.01

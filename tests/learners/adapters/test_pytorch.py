import copy
import tracemalloc

import numpy as np
import pytest
import torch
from torch import nn

from p2pdml.errors import InputError
from p2pdml.learners.adapters.adapt import adapt, known_labels
from p2pdml.learners.adapters.checks import check_adapter


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def network():
    return nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Tanh(), nn.Linear(4, 4))


def frozen_body():
    model = network()
    model[0].requires_grad_(False)
    return model


def tied():
    model = network()
    model[3].weight = model[0].weight
    return model


def tied_by_memory():
    model = network()
    model[3].weight.data = model[0].weight.data
    return model


def transposed(dtype):
    model = network()
    model[0].weight.data = model[0].weight.data.t()
    return model.to(dtype)


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.low, self.high = nn.Linear(4, 4).bfloat16(), nn.Linear(4, 4).double()
        self.scale = nn.Parameter(torch.tensor(1.0, dtype=torch.float16))

    def forward(self, x):
        return self.high(self.low(x.bfloat16()).double()) * self.scale


class Tracking(nn.Linear):
    """Assigns its buffer anew at every step, and has buffers that cannot be averaged."""

    def __init__(self):
        super().__init__(4, 4)
        self.register_buffer("mean", torch.zeros(4))
        self.register_buffer("mask", torch.full((4, 4), -torch.inf).triu(1))
        self.register_buffer("ones", torch.ones(1).expand(4))
        self.register_buffer("cache", torch.zeros(1), persistent=False)

    def forward(self, x):
        self.mean = 0.9 * self.mean + 0.1 * x.mean(0)
        self.cache = torch.zeros(len(self.cache) + 1)
        return super().forward(x)


def trainer(model):
    """Plain SGD; creating a torch.optim optimiser takes a second of imports."""
    parameters = [p for p in model.parameters() if p.requires_grad]
    x = torch.randn(8, 4).to(parameters[0].dtype)

    def train():
        gradients = torch.autograd.grad(model(x).float().square().mean(), parameters)
        with torch.no_grad():
            for parameter, gradient in zip(parameters, gradients, strict=True):
                parameter -= 0.05 * gradient

    return train


MODELS = {
    "plain": network,
    "bfloat16": lambda: network().bfloat16(),
    "float16": lambda: network().half(),
    "float64": lambda: network().double(),
    "mixed": Mixed,
    "frozen": frozen_body,
    "frozen-bfloat16": lambda: frozen_body().bfloat16(),
    "tied": tied,
    "tied-by-memory": tied_by_memory,
    "strided": lambda: transposed(torch.float32),
    "strided-bfloat16": lambda: transposed(torch.bfloat16),
    "tracking": Tracking,
    "parametrised": lambda: nn.utils.parametrizations.weight_norm(nn.Linear(4, 4)),
}


@pytest.mark.parametrize("name", MODELS)
def test_modules_pass_the_conformance_suite(name):
    model = MODELS[name]()
    check_adapter(model, trainer(model))


@pytest.mark.parametrize("tracer", ["fx", "export"])
def test_a_traced_module_passes_the_conformance_suite(tracer):
    if tracer == "fx":
        model = torch.fx.symbolic_trace(network())
    else:
        model = torch.export.export(network(), (torch.zeros(8, 4),)).module()
    check_adapter(model, trainer(model))


def test_float_buffers_are_averaged_after_the_parameters_and_integer_ones_left_alone():
    model = network()
    model(torch.randn(8, 4))
    adapter = adapt(model)
    assert [t.name for t in adapter.layout if not t.trained] == ["1.running_mean", "1.running_var"]
    adapter.write(np.full_like(adapter.read(), 3))
    assert model[1].running_var.tolist() == [3] * 4
    assert model[1].num_batches_tracked == 1


def test_a_buffer_that_is_assigned_anew_is_followed():
    model = Tracking()
    adapter = adapt(model)
    model(torch.ones(2, 4))
    assert adapter.read()[-4:] == pytest.approx([0.1] * 4)
    assert [tensor.name for tensor in adapter.frozen_layout()] == ["mask", "ones"]


@pytest.mark.parametrize("make", [tied, tied_by_memory])
def test_tied_weights_count_once_and_stay_tied(make):
    model = make()
    adapter = adapt(model)
    assert adapter.read().size == adapt(network()).read().size - 16
    adapter.write(adapter.read() + 1)
    assert model[0].weight.data_ptr() == model[3].weight.data_ptr()


def test_frozen_parameters_stay_out_of_the_vector_and_travel_as_bytes():
    sender, receiver = frozen_body().bfloat16(), frozen_body().bfloat16()
    source, target = adapt(sender), adapt(receiver)
    assert [tensor.name for tensor in source.frozen_layout()] == ["0.weight", "0.bias"]
    assert source.read().size == adapt(network()).read().size - 20
    target.write_frozen("0.weight", source.read_frozen("0.weight"))
    assert torch.equal(sender[0].weight, receiver[0].weight)
    assert target.read().dtype == np.float32
    with pytest.raises(ValueError, match="takes 32 bytes"):
        target.write_frozen("0.weight", b"short")


def test_an_optimiser_goes_on_exactly_as_if_the_values_had_been_assigned():
    ours, theirs = network(), network()
    theirs.load_state_dict(ours.state_dict())
    adapter, x = adapt(ours), torch.randn(8, 4)
    optimisers = {model: torch.optim.Adam(model.parameters()) for model in (ours, theirs)}
    for _ in range(3):
        adapter.write(adapter.read() / 2)
        for tensor in theirs.state_dict().values():
            tensor.copy_(tensor / 2)
        for model, optimiser in optimisers.items():
            optimiser.zero_grad()
            model(x).square().mean().backward()
            optimiser.step()
    assert np.array_equal(adapter.read(), adapt(theirs).read())


def test_a_write_between_forward_and_backward_is_caught_by_autograd():
    model = network()
    adapter, loss = adapt(model), model(torch.randn(8, 4)).sum()
    adapter.write(adapter.read() + 1)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_parameters_that_move_in_memory_are_followed():
    model = nn.Linear(2, 1)
    adapter = adapt(model)
    model.weight.data = torch.ones(1, 2)
    assert adapter.read()[:2].tolist() == [1, 1]


def test_freezing_a_parameter_or_reloading_a_checkpoint_after_join_is_harmless():
    model = frozen_body()
    adapter = adapt(model)
    before = adapter.read()
    model[3].requires_grad_(False)
    model.load_state_dict(copy.deepcopy(model.state_dict()))
    assert np.array_equal(adapter.read(), before)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m[0].weight.requires_grad_(), "'0.weight' was unfrozen"),
        (lambda m: m[0].bias.add_(1), "frozen tensor '0.bias' changed"),
        (lambda m: setattr(m[3], "bias", nn.Parameter(m[3].bias)), "'3.bias' was replaced"),
        (lambda m: m.__setitem__(3, nn.Linear(4, 4)), "'3.weight' was replaced"),
        (lambda m: m.append(nn.Linear(4, 1)), "'4.bias' was absent at join"),
        (lambda m: m.half(), "was float32 .* now float16"),
    ],
)
def test_a_change_after_join_is_refused_by_name(change, message):
    model = frozen_body()
    adapter = adapt(model)
    vector = adapter.read()
    change(model)
    with pytest.raises(InputError, match=message):
        adapter.read()
    with pytest.raises(InputError, match=message):
        adapter.write(vector)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nn.LazyLinear(2), "'weight' is lazy.*run one batch"),
        (lambda: nn.LazyBatchNorm1d(affine=False), "'running_mean' is lazy"),
        (lambda: nn.Linear(2, 2, device="meta"), "meta device"),
        (lambda: nn.Linear(2, 2, dtype=torch.complex64), "complex"),
        (lambda: nn.Linear(2, 2).requires_grad_(False), "no trainable parameter"),
        (lambda: torch.zeros(3), "tensors in a dict"),
    ],
)
def test_what_cannot_be_averaged_is_refused_before_the_network_is_asked(make, message):
    with pytest.raises(InputError, match=message):
        known_labels(make())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_write_makes_no_copy_of_the_model(dtype):
    adapter = adapt(nn.Linear(1001, 1000, dtype=dtype))
    vector = (np.arange(1_002_000) % 251).astype(np.float32)
    vector.flags.writeable = False
    tracemalloc.start()
    adapter.write(vector)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < vector.nbytes / 8
    assert np.array_equal(adapter.read(), vector)


def test_a_frozen_tensor_changed_behind_autograds_back_is_refused_at_the_next_sync():
    model = frozen_body()
    adapter = adapt(model)
    model[0].weight.data.mul_(0.99)
    with pytest.raises(InputError, match="weight' changed after join"):
        adapter.write(adapter.read())


def test_a_dict_of_tensors_is_written_in_place():
    weights = torch.zeros(3, requires_grad=True)
    model = {"w": weights, "half": torch.zeros(2).bfloat16(), "n": torch.tensor(7)}
    check_adapter(model, lambda: weights.detach().add_(0.1))
    adapt(model).write(np.arange(5, dtype=np.float32))
    assert weights.tolist() == [2, 3, 4]
    assert model["n"] == 7
    assert adapt({"w": weights}).read().tolist() == [2, 3, 4]

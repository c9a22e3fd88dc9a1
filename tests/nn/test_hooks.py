"""Hooks on a module's backward pass and on its state. Forward hooks are in `test_module`."""

import copy
import pickle

import pytest

import brazier as bz
from brazier import nn
from tests.nn.twins import assert_all_close, assert_close, normal, twin_modules

pytestmark = [pytest.mark.usefixtures("on_numpy"), pytest.mark.filterwarnings("ignore:Full backward hook")]


def hooked_backward(framework, layer, needs):
    """All that the hooks see, and the gradients that result from their changes."""
    seen = []

    def before(module, grad_output):
        seen.append(grad_output)
        return (grad_output[0] * 2,)

    def after(module, grad_input, grad_output):
        seen.extend([grad_input, grad_output])
        return tuple(grad if grad is None else grad + 1 for grad in grad_input)

    layer.register_full_backward_pre_hook(before)
    layer.register_full_backward_hook(after)
    inputs = [framework.tensor(normal(3, 4, seed=n), requires_grad=need) for n, need in enumerate(needs)]
    layer(*inputs).square().sum().backward()
    return [*seen, [x.grad for x in (*inputs, layer.weight)]]


@pytest.mark.parametrize("needs", [(True, True), (False, True), (False, False)], ids=str)
def test_backward_hooks_see_and_replace_what_pytorchs_do(torch, use_device, device, needs):
    use_device(device)
    layers = twin_modules(torch, lambda nn: nn.Bilinear(4, 4, 2))
    ours, theirs = (hooked_backward(t, layer, needs) for t, layer in zip((bz, torch), layers, strict=True))
    assert [[x is None for x in grads] for grads in ours] == [[x is None for x in grads] for grads in theirs]
    assert_all_close(ours, theirs)


def test_backward_hooks_run_in_order_for_each_call_until_removed():
    layer, x, calls = nn.Tanh(), bz.ones(2, requires_grad=True), []
    with (
        layer.register_backward_hook(lambda *_: calls.append("second")),
        layer.register_full_backward_hook(lambda *_: calls.append("first"), prepend=True),
    ):
        layer(layer(x)).sum().backward()
    layer(x).sum().backward()
    assert calls == ["first", "second"] * 2


def test_a_backward_hook_gets_none_for_an_unused_output():
    layer, seen = nn.LSTMCell(2, 3), []
    layer.register_full_backward_hook(lambda module, grad_input, grad_output: seen.extend(grad_output))
    layer(bz.ones(2, requires_grad=True))[1].sum().backward()
    assert (seen[0], seen[1].tolist()) == (None, [1, 1, 1])


def test_a_backward_hook_must_return_a_gradient_for_each_input():
    layer = nn.Tanh()
    layer.register_full_backward_hook(lambda module, grad_input, grad_output: grad_input * 2)
    with pytest.raises(RuntimeError, match=r"Tanh returned 2 gradients.*tuple of 1"):
        layer(bz.ones(2, requires_grad=True)).sum().backward()


def test_hooks_can_rename_the_state_on_its_way_out_and_in():
    def on_save(module, state, prefix, metadata):
        state[f"{prefix}kernel"] = state.pop(f"{prefix}weight").T

    def on_load(module, state, prefix, *_):
        state[f"{prefix}weight"] = state.pop(f"{prefix}kernel").T

    source, target, prefixes = nn.Sequential(nn.Linear(2, 3)), nn.Sequential(nn.Linear(2, 3)), []
    source[0].register_state_dict_pre_hook(lambda module, prefix, keep_vars: prefixes.append(prefix))
    source[0].register_state_dict_post_hook(on_save)
    target[0].register_load_state_dict_pre_hook(on_load)
    state = source.state_dict()
    target.load_state_dict(state)
    assert (prefixes, list(state)) == (["0."], ["0.bias", "0.kernel"])
    assert_close(target[0].weight, source[0].weight)


def test_a_hook_can_excuse_missing_keys():
    layer = nn.Linear(2, 2)
    layer.register_load_state_dict_post_hook(lambda module, keys: keys.missing_keys.remove("bias"))
    assert layer.load_state_dict({"weight": bz.ones(2, 2)}) == ([], [])


def test_extra_state_is_saved_and_loaded():
    class Counter(nn.Module):
        count = 0

        def get_extra_state(self):
            return {"count": self.count}

        def set_extra_state(self, state):
            self.count = state["count"]

    model = nn.Sequential(Counter())
    model.load_state_dict({"0._extra_state": {"count": 3}})
    assert model.state_dict() == {"0._extra_state": {"count": 3}}


def doubled(module, args, output):
    return output * 2


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))], ids=["copy", "pickle"])
def test_a_duplicate_has_hooks_of_its_own(duplicate):
    layer = nn.Identity()
    with layer.register_forward_hook(doubled):
        twin = duplicate(layer)
    assert (layer(1), twin(1)) == (1, 2)

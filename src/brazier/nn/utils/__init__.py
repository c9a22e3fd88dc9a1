"""Tools that work on a model's parameters and gradients, and on batches of sequences."""

from brazier.nn.utils import clip_grad, parametrizations, parametrize, rnn
from brazier.nn.utils._lora import apply_lora, apply_qlora, merge_lora
from brazier.nn.utils._parameters import (
    ParamGroup,
    freeze,
    parameters_to_vector,
    skip_init,
    unfreeze,
    vector_to_parameters,
)
from brazier.nn.utils.clip_grad import clip_grad_norm_, clip_grad_value_, clip_grads_with_norm_, get_total_norm
from brazier.nn.utils.spectral_norm import remove_spectral_norm, spectral_norm
from brazier.nn.utils.weight_norm import remove_weight_norm, weight_norm

__all__ = [
    "ParamGroup",
    "apply_lora",
    "apply_qlora",
    "clip_grad",
    "clip_grad_norm_",
    "clip_grad_value_",
    "clip_grads_with_norm_",
    "freeze",
    "get_total_norm",
    "merge_lora",
    "parameters_to_vector",
    "parametrizations",
    "parametrize",
    "remove_spectral_norm",
    "remove_weight_norm",
    "rnn",
    "skip_init",
    "spectral_norm",
    "unfreeze",
    "vector_to_parameters",
    "weight_norm",
]

"""Moves elements between an image's channels and its pixels."""

from __future__ import annotations

import math

from brazier._core.errors import ShapeError
from brazier._core.shapes import Size
from brazier._ops import views
from brazier._ops.elementwise import cast, widen
from brazier._ops.windows import padded, slid_shape, unfolded
from brazier._tensor.tensor import Tensor
from brazier.nn.functional._windows import Sizes, per_dimension, windows_of


def unfold(input: Tensor, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1) -> Tensor:
    """The patches of ([batch,] channels, height, width), as ([batch,] channels * taps, places)."""
    if input.ndim not in (3, 4):
        raise ShapeError(f"unfold: the input is {tuple(input.shape)}, but must be ([batch,] channels, height, width).")
    windows = windows_of("unfold", 2, kernel_size, stride, padding, dilation)
    counts = slid_shape("unfold", input.shape, windows)
    patches = unfolded(padded(input, windows, counts), windows, counts)
    return patches.flatten(-2).flatten(-3, -2).mT.flatten(-3, -2).contiguous()


def fold(
    input: Tensor, output_size: Sizes, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
) -> Tensor:
    """Puts the patches of `unfold` back into an image of `output_size`, and adds them up where they overlap."""
    lengths = per_dimension("fold", "output_size", output_size, 2)
    windows = windows_of("fold", 2, kernel_size, stride, padding, dilation)
    counts, taps = slid_shape("fold", lengths, windows), [window.size for window in windows]
    if input.ndim not in (2, 3) or input.shape[-2] % math.prod(taps) or input.shape[-1] != math.prod(counts):
        raise ShapeError(
            f"fold: the input is {tuple(input.shape)}, but for an image of {lengths} it must be "
            f"([batch,] channels * {math.prod(taps)}, {math.prod(counts)})."
        )
    x = widen(input).view(*input.shape[:-2], input.shape[-2] // math.prod(taps), *taps, *counts)
    for tap_dim, back, window, count, length in zip((-4, -3), (2, 1), windows, counts, lengths, strict=True):
        layers = x.unbind(tap_dim)
        dim, shape = layers[0].ndim - back, list(layers[0].shape)
        shape[dim] = window.before + length + window.after
        spans = [(dim, Size((tap * window.dilation, count)), window.stride) for tap in range(window.size)]
        x = views.total(
            [views.embed(tuple(shape), [(layer, (span,))]) for layer, span in zip(layers, spans, strict=True)]
        )
        x = x.narrow(dim, window.before, length)
    return cast(x, input.dtype).contiguous()


def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """From (..., channels * r * r, height, width) to (..., channels, height * r, width * r)."""
    r = upscale_factor
    if input.ndim < 3 or r < 1 or input.shape[-3] % (r * r):
        raise ShapeError(f"pixel_shuffle: {tuple(input.shape)} must be (..., channels * {r} * {r}, height, width).")
    *lead, channels, height, width = input.shape
    blocks = input.view(math.prod(lead) * channels // (r * r), r, r, height, width).permute(0, 3, 1, 4, 2)
    return blocks.clone().view(*lead, channels // (r * r), height * r, width * r)


def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """The inverse of `pixel_shuffle`."""
    r = downscale_factor
    if input.ndim < 3 or r < 1 or input.shape[-2] % r or input.shape[-1] % r:
        raise ShapeError(f"pixel_unshuffle: {tuple(input.shape)} must be (..., channels, height * {r}, width * {r}).")
    *lead, channels, height, width = input.shape
    blocks = input.view(math.prod(lead) * channels, height // r, r, width // r, r).permute(0, 2, 4, 1, 3)
    return blocks.clone().view(*lead, channels * r * r, height // r, width // r)


def channel_shuffle(input: Tensor, groups: int) -> Tensor:
    """Interleaves the groups of channels of (batch, channels, ...)."""
    if input.ndim < 3 or groups < 1 or input.shape[1] % groups:
        raise ShapeError(f"channel_shuffle: {tuple(input.shape)} must be (batch, channels * {groups}, length, ...).")
    return input.unflatten(1, (groups, input.shape[1] // groups)).transpose(1, 2).clone().view(input.shape)

"""Convolutions and linear layers on the kernels, as functions that autograd can differentiate."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.grad import conv2d_input, conv2d_weight
from triton import cdiv

from dqn.accel.triton import products
from dqn.accel.triton.shapes import Shape, backward_tiles, forward_tile


def can_convolve(weight: Tensor, strides: tuple[int, int]) -> bool:
    *_, height, width = weight.shape
    return height == width and strides[0] == strides[1] and height % strides[0] == 0


def convolve(
    inputs: Tensor, weight: Tensor, bias: Tensor, stride: int, dtype: torch.dtype
) -> Tensor:
    """[B, C, H, W] to `dtype` [B, filters, H', W'], channels-last. Bytes are divided by 255."""
    # Frames come channels-first, and need no gradient.
    channels_last = inputs.requires_grad or inputs.is_contiguous(memory_format=torch.channels_last)
    shape = _shape(inputs, weight, stride, channels_last)
    if channels_last:
        inputs, weight = inputs.permute(0, 2, 3, 1), weight.permute(0, 2, 3, 1)
    outputs: Tensor = _Layer.apply(inputs.contiguous(), weight.contiguous(), bias, shape, dtype)
    return outputs.permute(0, 3, 1, 2)


def linear(inputs: Tensor, weight: Tensor, bias: Tensor, dtype: torch.dtype) -> Tensor:
    """[..., in_features] to `dtype` [..., out_features]."""
    rows = inputs.reshape(-1, inputs.shape[-1])
    shape = _shape(rows[..., None, None], weight[..., None, None], 1, True)
    outputs: Tensor = _Layer.apply(rows.contiguous(), weight.contiguous(), bias, shape, dtype)
    return outputs.view(*inputs.shape[:-1], -1)


def _shape(inputs: Tensor, weight: Tensor, stride: int, channels_last: bool) -> Shape:
    (_, channels, height, width), (filters, *_, kernel) = inputs.shape, weight.shape
    scale = 1 / 255 if inputs.dtype == torch.uint8 else 1.0
    return Shape(channels, height, width, filters, kernel, stride, channels_last, scale)


class _Layer(torch.autograd.Function):
    """Its tensors are contiguous, with their dimensions in the order that the kernels read."""

    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor, shape: Shape, dtype: torch.dtype
    ) -> Tensor:
        rows = len(inputs) * shape.out_pixels
        sides = (len(inputs), shape.out_height, shape.out_width, shape.filters)
        outputs = inputs.new_empty(sides, dtype=dtype)
        tile = forward_tile(shape, len(inputs))
        grid = (cdiv(rows, tile.rows), cdiv(shape.filters, tile.columns))
        products.forward[grid](
            inputs, weight, bias, outputs, rows, shape, tile, enable_fp_fusion=True
        )
        ctx.save_for_backward(inputs, weight)
        ctx.shape = shape
        return outputs

    @staticmethod
    def backward(ctx: Any, errors: Tensor) -> tuple[Tensor | None, ...]:
        (inputs, weight), shape = ctx.saved_tensors, ctx.shape
        if torch.is_grad_enabled():  # for a second derivative, which the kernels do not have
            return (*_differentiable_gradients(inputs, weight, errors, shape), None, None)
        images = len(inputs)
        weight_tile, input_tile, share = backward_tiles(shape, images)
        # A convolution has few weights and many rows, so its sums are shared out among programs.
        shares = cdiv(images * shape.out_pixels, share)
        partial_sums = weight.new_empty(shares, weight.numel() + shape.filters)
        weight_programs = shares * weight_tile.count(shape.filters, shape.depth)
        input_errors, input_programs = None, 0
        if ctx.needs_input_grad[0]:
            input_errors = torch.empty_like(inputs)
            for_each_place = input_tile.count(images * shape.cells, shape.channels)
            input_programs = shape.stride**2 * for_each_place
        products.backward[(weight_programs + input_programs,)](
            *(inputs, weight, errors.contiguous(), partial_sums, input_errors),
            *(images, weight_programs, shape, weight_tile, input_tile, share),
            enable_fp_fusion=True,
        )
        sums = partial_sums.sum(dim=0) if shares > 1 else partial_sums[0]
        of_weight, of_bias = sums.split([weight.numel(), shape.filters])
        return input_errors, of_weight.view_as(weight), of_bias, None, None


def _differentiable_gradients(
    inputs: Tensor, weight: Tensor, errors: Tensor, shape: Shape
) -> tuple[Tensor | None, Tensor, Tensor]:
    """Those of `_Layer`'s inputs, weight and bias, by torch in float32."""

    def as_images(tensor: Tensor) -> Tensor:
        if tensor.ndim == 2:
            return tensor[..., None, None]
        return tensor.permute(0, 3, 1, 2) if shape.channels_last else tensor

    def as_given(tensor: Tensor, given: Tensor) -> Tensor:
        arranged = tensor.permute(0, 2, 3, 1) if shape.channels_last else tensor
        return arranged.reshape(given.shape).to(given.dtype)

    images, filters = as_images(inputs).float() * shape.scale, as_images(weight)
    errors = errors.permute(0, 3, 1, 2).float()
    of_weight = conv2d_weight(images, filters.shape, errors, shape.stride)
    of_inputs = conv2d_input(images.shape, filters, errors, shape.stride)
    return (
        as_given(of_inputs, inputs) if inputs.requires_grad else None,
        as_given(of_weight, weight),
        errors.sum(dim=(0, 2, 3)),
    )

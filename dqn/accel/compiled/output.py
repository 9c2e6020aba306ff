"""What follows the hidden layer's sums: any LayerNorm, the ReLU, and the output layer."""

from dqn.accel.compiled import norm
from dqn.accel.compiled.pointers import Floats, kernel
from dqn.accel.compiled.structs import LANES, Head, Output
from dqn.accel.compiled.vectors import (
    add_to,
    clear,
    fold,
    keep,
    load,
    positive_bits,
    relu,
    store,
    total,
    zeros,
)

ROWS = 4  # observations in a task of `forward`, so that each weight is loaded once for all
STRIP = 2 * LANES  # hidden units in a task of `backward`


@kernel
def forward(
    head: Head,
    layer: Output,
    weights: Floats,
    first: int,
    count: int,
    noise_step: int,
    spare: Floats,
) -> None:
    """One stream's outputs for up to `ROWS` observations. It leaves the ReLU's results in place.

    Observation i has the noise that starts at i * `noise_step`.
    """
    units, matrix = head.units, weights[layer.weight_start :]
    hidden = head.outputs[layer.stream * head.stream_step + first * head.row_step :]
    for row in range(count):
        sums, noise = hidden[row * head.row_step :], head.noise[(first + row) * noise_step :]
        if layer.norm.is_used:
            norm.normalize(layer.norm, first + row, sums, weights[layer.gain_start :])
        for at in range(0, units, LANES):
            active = relu(load(sums[at:], LANES))
            store(sums[at:], active)
            if head.is_noisy:
                scaled = active * load(noise[layer.noise_start + at :], LANES)
                store(spare[row * units + at :], scaled)

    for column in range(layer.count):
        results = head.results[first * head.columns + layer.first_column + column :]
        products = _dots(hidden, head.row_step, count, matrix[column * units :], units)
        for row in range(count):
            results[row * head.columns] = products[row] + weights[layer.bias_start + column]
        if head.is_noisy:
            sigma = layer.count + column
            products = _dots(spare, units, count, matrix[sigma * units :], units)
            noise = head.noise[layer.noise_start + layer.norm.filters + column :]
            for row in range(count):
                spread = products[row] + weights[layer.bias_start + sigma]
                results[row * head.columns] += spread * noise[(first + row) * noise_step]


@kernel
def _dots(rows: Floats, step: int, count: int, weights: Floats, length: int) -> tuple[float, ...]:
    """Of `weights` with each of `ROWS` rows. Those past `count` repeat the last."""
    last = (count - 1) * step
    second, third, fourth = rows[min(step, last) :], rows[min(2 * step, last) :], rows[last:]
    a = b = c = d = zeros(STRIP)
    for index in range(length // STRIP):
        at = index * STRIP
        weight = load(weights[at:], STRIP)
        a, b = a + load(rows[at:], STRIP) * weight, b + load(second[at:], STRIP) * weight
        c, d = c + load(third[at:], STRIP) * weight, d + load(fourth[at:], STRIP) * weight
    return total(fold(a)), total(fold(b)), total(fold(c)), total(fold(d))


@kernel
def backward(
    head: Head, layer: Output, weights: Floats, gradients: Floats, unit: int, count: int
) -> None:
    """From `head.errors`, the gradients of a strip of hidden units and of their outgoing weights.

    Only the action that was taken has an error, unless the head is dueling, so zeros are skipped.
    """
    start, step = layer.stream * head.stream_step + unit, head.row_step
    hidden, hidden_gradients = head.outputs[start:], head.gradients[start:]
    for row in range(count):
        store(hidden_gradients[row * step :], zeros(STRIP))
    sigma, noises = layer.count * head.units, head.noise[layer.noise_start :]
    for column in range(layer.count):
        at = layer.weight_start + column * head.units + unit
        weight, running, noise = load(weights[at:], STRIP), zeros(STRIP), zeros(STRIP)
        if head.is_noisy:
            noise = load(noises[unit:], STRIP) * noises[layer.norm.filters + column]
            weight = weight + load(weights[at + sigma :], STRIP) * noise
        errors = head.errors[layer.first_column + column :]
        for row in range(count):
            error = errors[row * head.columns]
            if error != 0:
                running = running + load(hidden[row * step :], STRIP) * error
                own = hidden_gradients[row * step :]
                store(own, load(own, STRIP) + weight * error)
        store(gradients[at:], running)
        if head.is_noisy:
            store(gradients[at + sigma :], running * noise)
    for row in range(count):
        for at in range(row * step, row * step + STRIP, LANES):
            on = positive_bits(load(hidden[at:], LANES))
            store(hidden_gradients[at:], keep(on, load(hidden_gradients[at:], LANES)))


@kernel
def finish_backward(
    head: Head, layer: Output, weights: Floats, gradients: Floats, count: int
) -> None:
    """Passes one stream's gradients back through any norm, and sums those of both its biases."""
    units, biases = head.units, gradients[layer.bias_start :]
    hidden_biases = gradients[head.bias_start + layer.stream * units :]
    clear(hidden_biases, units)
    for row in range(count):
        own = head.gradients[layer.stream * head.stream_step + row * head.row_step :]
        if layer.norm.is_used:
            gains = weights[layer.gain_start :]
            norm.differentiate(layer.norm, row, own, gains, gradients[layer.gain_start :])
        add_to(hidden_biases, own, units)
        for column in range(layer.count):
            biases[column] += head.errors[row * head.columns + layer.first_column + column]
    if head.is_noisy:
        noise = head.noise[layer.noise_start - layer.norm.filters :]
        for unit in range(layer.norm.filters):
            hidden_biases[head.streams * units + unit] = hidden_biases[unit] * noise[unit]
        for column in range(layer.count):
            biases[layer.count + column] = biases[column] * noise[2 * layer.norm.filters + column]
    for column in range(0 if layer.trains_bias else layer.count):
        biases[column] = 0

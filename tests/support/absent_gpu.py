"""`python -m tests.support.absent_gpu 86` compiles the Triton kernels for sm_86, and runs none.

It prints each kernel's name and its bytes of shared memory, as JSON.
"""

import json
import sys
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from dqn.accel.triton import layers
from dqn.accel.triton.cache import use_safe_cache
from dqn.accel.triton.optimizer import TritonOptimizer
from tests.support.composing import composed


def launch_every_tile():
    """At its largest: with 64 filters or more, and float32 inputs, as follow a layer norm."""

    def leaf(*shape):
        return torch.zeros(shape, requires_grad=True)

    for images, learns in [(32, True), (128, False)]:
        inputs = leaf(images, 32, 20, 20)
        outputs = [
            layers.convolve(inputs, leaf(64, 32, 4, 4), leaf(64), 2, torch.bfloat16),
            layers.linear(leaf(images, 3136), leaf(512, 3136), leaf(512), torch.bfloat16),
        ]
        for each in outputs if learns else []:
            each.backward(torch.zeros_like(each))

    # RAdam's is the longest. On a CPU, the learning rate is a tensor only if it has a schedule.
    config = composed("game=Pong", "optimizer.name=radam", "optimizer.final_lr=0").optimizer
    weight = leaf(2048)
    weight.grad = torch.zeros(2048)
    TritonOptimizer([weight], config).step()


def main():
    target, kernels, run = GPUTarget("cuda", int(sys.argv[1]), 32), [], triton.JITFunction.run
    driver = SimpleNamespace(
        get_current_device=lambda: 0,
        get_current_stream=lambda device: 0,
        get_current_target=lambda: target,
    )

    def only_compile(function, *arguments, **options):
        kernel = run(function, *arguments, **options | {"warmup": True})
        kernels.append((kernel.name, kernel.metadata.shared))

    triton.runtime.driver.set_active(driver)
    triton.JITFunction.run = only_compile
    use_safe_cache()
    launch_every_tile()
    sys.stdout.write(json.dumps(kernels))


if __name__ == "__main__":
    main()

"""The Triton learner: kernels for a CUDA GPU, sized for a batch of 32 (docs/architecture.md).

At that size a kernel takes a few microseconds whatever it does, so these do as much as they can in
each.

    support     whether it can serve a run's settings
    probe       whether their kernels run on this machine; only these two need no Triton
    cache       where the compiled kernels are kept
    backend     what the rest of the project calls
    layers      convolutions and linear layers, as functions that autograd can differentiate
    products    their kernels
    shapes      the tiles in which those work
    optimizer   a step of all the weights in one kernel
"""

"""Convolutional Q-networks and their optimizers as CPU kernels that skip what is zero.

Most of a frame equals the background, and most units are off. So the network runs once on a
background, and each observation is only its differences from that, layer by layer. Every layer is
then a product of sparse rows with a matrix. The function computed is the torch network's.

    backends policy support         what the rest of the project calls
    sparse_frames records           replay's frames, as what differs from a background
    network optimizer               the Python side of the fused forward and backward passes
    trunk linear quantiles          kernels as functions that torch can differentiate
    layout workspace arena          where numbers are kept
    team tasks cache processor      the threads, and compiling once for each CPU
    passes                          the entry points of the kernels
    pixels convolutions norm        the trunk's layers
    features hidden output steps    its way out to torch, the head's layers, and the optimizers
    products dense iqn prefetching  the inner loops
    structs pointers vectors        what the kernels need of Numba and LLVM
"""

"""The Nature network and its optimizer as CPU kernels that skip what is zero (docs/compiled.md).

Most of a frame equals the background, and most units are off. So the network runs once on a
background, and each observation is only its differences from that, layer by layer. Every layer is
then a product of sparse rows with a matrix. The function computed is the torch network's.

    learner network support         what the rest of the project calls
    layout workspace team cache     where numbers are kept, the threads, and compiling once
    passes                          the two entry points, forward and backward
    pixels convolutions wide steps  the layers and the optimizers
    products                        the two inner loops
    structs pointers vectors        what the kernels need of Numba and LLVM
"""

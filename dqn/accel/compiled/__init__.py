"""The Nature network and its optimizer as CPU kernels that skip zeros (docs/architecture.md).

Most of a frame equals the background, and most units are off. So the network runs once on a
background, and each observation is only its differences from that, layer by layer. Every layer is
then a product of sparse rows with a matrix. The function computed is the torch network's.

    backends policy support         what the rest of the project calls
    sparse_frames records           replay's frames, as what differs from a background
    network trunk linear optimizer  the Python side of a forward and a backward pass
    layout workspace arena          where numbers are kept
    team cache processor            the threads, and compiling once for each CPU
    passes                          the entry points of the kernels
    pixels convolutions norm        the trunk's layers
    features wide steps             its way out to torch, the hidden layer, and the optimizers
    products dense prefetching      the inner loops
    structs pointers vectors        what the kernels need of Numba and LLVM
"""

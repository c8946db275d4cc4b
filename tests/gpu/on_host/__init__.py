"""A stand-in for a GPU, under the real CuPy and the real cuDNN.

Device memory is host memory, kernels are compiled for the CPU, and the libraries' handles and execution calls are
doubles. It proves our side only, and enforces only the rules written here.
"""

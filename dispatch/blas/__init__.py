"""What MKL and CBLAS share: strided batches of GEMM, and convolution lowered onto them."""

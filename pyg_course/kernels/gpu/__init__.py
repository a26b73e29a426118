"""Triton kernels. Imported when the first CUDA tensor arrives."""

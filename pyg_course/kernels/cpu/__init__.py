"""numba kernels. Imported when the first CPU tensor arrives."""

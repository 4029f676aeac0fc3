"""The GPU back end: CUDA kernels, their layouts, and the streaming of rows through them."""

// A formula, or the input's tables, on a composite's working rows, one thread a row. `programs.py` prints
// update_row() before this text, from the same Python that the CPU's code comes from.

extern "C" __global__ void update_rows(const Blob* blob, double* working, long long row_width, long long first,
                                       long long n_rows, int* suspect) {
    const long long row = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (row < n_rows && update_row(blob, working + row * row_width, (int)first)) atomicOr(suspect, 1);
}

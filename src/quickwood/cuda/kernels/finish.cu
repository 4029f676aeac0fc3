// The output steps, one thread a row. `programs.py` prints run_steps() before this text, from the same Python
// that the reference predictor and the CPU's driver come from.

// Where the steps are in place, the result is left in `sums`, and `out` is not used.
extern "C" __global__ void finish(const Blob* blob, score_t* sums, long long n_rows, out_t* out) {
    const long long row = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= n_rows) return;
    score_t* stored = sums + row * N_OUTPUTS;
    if constexpr (IN_REGISTERS) {
        score_t scores[N_OUTPUTS];
        for (int k = 0; k < N_OUTPUTS; k++) scores[k] = stored[k];
        run_steps(blob, scores, out + row * OUT_WIDTH);
        if (IN_PLACE)
            for (int k = 0; k < N_OUTPUTS; k++) stored[k] = scores[k];
    } else {
        run_steps(blob, stored, out + row * OUT_WIDTH);
    }
}

// A forest over a batch. A block takes a few rows, and its threads divide the trees among them.
//
// Trees come in groups, which one thread walks together so that their loads overlap, and groups in rounds.
// With 2 rows and 4 threads, a round of groups A to D goes so:
//
//     threads 0 and 1:  walk A and C, for rows 0 and 1
//     threads 2 and 3:  walk B and D, for rows 0 and 1
//     after a barrier, threads 0 and 1 add what was found in A, B, C and D, in that order
//
// The text before this one defines `Walker`, and `REDUCER` names one of the classes of `sums.cu`.

// Strides are in bytes. Shared memory holds `staged_bytes` of rows, and then what a round finds.
// The bounds ask for only one resident block. Held to 32 registers, some forests' kernels spill.
extern "C" __global__ void __launch_bounds__(MOST_THREADS, 1)
    walk_forest(const Blob* __restrict__ blob, const char* __restrict__ rows, long long row_stride,
                long long column_stride, long long n_rows, long long flags, const score_t* margin,
                result_t* __restrict__ results, int* suspect, long long row_bits, long long round_groups,
                long long staged_bytes) {
    const long long first = (long long)blockIdx.x << row_bits;
    const Block block{Row{blob, rows + first * row_stride, column_stride, (int)flags, suspect}, row_stride,
                      (int)row_bits, (int)min(1LL << row_bits, n_rows - first)};
    const Walker walker(block);
    REDUCER reducer(block, {results + first * blob->result_width, margin ? margin + first * N_OUTPUTS : nullptr});
    found_t* found = (found_t*)(shared_memory() + staged_bytes);
    // A thread that has a row to itself meets the trees in order, and can add them at once.
    const bool adds_at_once = ADDS_SCALARS && block.n_slices() == 1;

    for (int first_group = 0; first_group < (int)blob->n_groups; first_group += (int)round_groups) {
        const int n_groups = min((int)round_groups, (int)blob->n_groups - first_group);
        for (int group = block.slice(); group < n_groups && block.own_row() < block.n_rows; group += block.n_slices()) {
            leaf_t leaves[GROUP_TREES];
            found_t own[GROUP_TREES];
            walker.walk(first_group + group, leaves);
#pragma unroll
            for (int i = 0; i < GROUP_TREES; i++) {
                own[i] = reducer.found_at(block, leaves[i]);
                if (!adds_at_once) found[((group * GROUP_TREES + i) << block.row_bits) + block.own_row()] = own[i];
            }
            if (adds_at_once) reducer.add_group(first_group + group, own, 1);
        }
        __syncthreads();  // Even with nothing to pass on: warps that keep in step share the trees in the cache.
        if (adds_at_once) continue;
        reducer.take_round(block, first_group, n_groups, found);
        __syncthreads();  // The next round overwrites what this one found.
    }
    reducer.finish(block);
}

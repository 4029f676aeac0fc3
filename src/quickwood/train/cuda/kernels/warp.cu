// What every training kernel shares. A block is one warp, so a barrier is cheap and a vote spans the block.
//
// `programs.py` puts before this text the records of `layout.py`, and `Job`, whose fields are the arrays and
// numbers that the kernels name. It also prints `draw`, `below`, `fold` and `side_cost` from their Python.

// A kernel is written as what one warp does with one of `n_items` items.
#define KERNEL(name, resident_blocks)                                                                        \
    DEVICE void name##_item(const Job& job, long long item);                                                 \
    extern "C" __global__ void __launch_bounds__(WARP, resident_blocks)                                      \
        name(JOB_PARAMETERS, long long n_items) {                                                            \
        const Job job{JOB_FIELDS};                                                                           \
        for (long long item = blockIdx.x; item < n_items; item += gridDim.x) {                               \
            name##_item(job, item);                                                                          \
            __syncthreads();                                                                                 \
        }                                                                                                    \
    }                                                                                                        \
    DEVICE void name##_item(const Job& job, long long item)

constexpr unsigned ALL_LANES = 0xFFFFFFFF;

DEVICE int lane() { return (int)threadIdx.x; }
DEVICE unsigned vote(bool agrees) { return __ballot_sync(ALL_LANES, agrees); }
DEVICE int count_below(unsigned bits, int position) { return __popc(bits & ((1u << position) - 1)); }

template <class T> DEVICE T from_lane(T value, int source) { return __shfl_sync(ALL_LANES, value, source); }

// The sum over this lane and all lower ones.
template <class T> DEVICE T running_sum(T value) {
#pragma unroll
    for (int step = 1; step < WARP; step *= 2) {
        const T lower = __shfl_up_sync(ALL_LANES, value, step);
        if (lane() >= step) value += lower;
    }
    return value;
}

template <class T> DEVICE T warp_sum(T value) { return from_lane(running_sum(value), WARP - 1); }

DEVICE void add_to(int* total, int amount) { atomicAdd(total, amount); }
DEVICE void add_to(long long* total, long long amount) {
    atomicAdd((unsigned long long*)total, (unsigned long long)amount);
}

// Each tree has a flag for every row: first for the rows in its bag, and then for the first row of each leaf.
DEVICE long long flag_word(const Job& job, long long tree, int position) {
    return tree * job.n_words + position / WARP;
}

DEVICE void set_flag(const Job& job, long long tree, int position) {
    atomicOr(job.flags + flag_word(job, tree, position), 1u << position % WARP);
}

DEVICE bool has_flag(const Job& job, long long tree, int position) {
    return job.flags[flag_word(job, tree, position)] >> position % WARP & 1;
}

DEVICE unsigned long long tree_key(const Job& job, long long tree, int purpose) {
    return draw(draw(job.seed, job.first_tree + tree), purpose);
}

// Consecutive entries of a bag. A bag is in order of class, and so is every node, as partitions are stable.
struct Rows {
    const Entry* entries;
    int count;

    DEVICE Rows part(int begin, int length) const { return {entries + begin, min(length, count - begin)}; }
};

struct View {
    const unsigned char* column;
    long long stride;
    const unsigned char* category_ranks;  // Null unless the feature is nominal.
    int shift;                            // 1 in a feature's second view, which has missing first.

    DEVICE int bin(int row) const { return column[row * stride]; }
    DEVICE int rank(int bin) const { return category_ranks ? category_ranks[bin] : (bin + shift) % N_RANKS; }
};

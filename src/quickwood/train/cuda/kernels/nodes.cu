// The steps of `growth.py` that small and large nodes share: opening a node, drawing its features, comparing
// cuts, and moving its rows to its children.
//
// A level reads `entries` and its queues, and writes `next_entries` and the next queues, for nodes of `depth`.

DEVICE Rows rows_of(const Job& job, const Node& node) {
    return {job.entries + node.tree * job.bag_rows + node.begin, node.n_rows};
}

DEVICE View view_of(const Job& job, const Node& node, int feature, int shift) {
    const int nominal = job.features[feature].nominal;
    const long long ranks_at = (node.tree * job.n_nominal + nominal) * N_RANKS;
    const unsigned char* ranks = nominal < 0 ? nullptr : job.category_ranks + ranks_at;
    // A sparse node's rows are a sector apart either way, and finding its varying features has just cached them.
    if (node.n_rows < job.dense_rows) return {job.table + feature, job.row_bytes, ranks, shift};
    return {job.columns + feature * job.n_rows, 1, ranks, shift};
}

DEVICE long long target_of(const Job& job, const Entry& entry, int channel) {
    return job.targets[entry.row * job.n_channels + channel];
}

// Queue a large node's rows in pieces of this length. Returns the first piece.
DEVICE int queue_pieces(Piece* queue, int* count, int large, int n_rows, int length) {
    const int first = atomicAdd(count, (n_rows + length - 1) / length);
    for (int i = 0; i * length < n_rows; i++) queue[first + i] = {large, i * length, length, 0};
    return first;
}

// One lane stores a node as a leaf, and queues it if it may yet be split.
DEVICE void open_node(const Job& job, unsigned long long key, int tree, int begin, int n_rows, int weight,
                      int n_left_turns) {
    const int index = (int)job.n_nodes + atomicAdd(&job.tally->n_opened, 1);
    Node node{key, 0, tree, begin, n_rows, weight, (int)job.depth, n_left_turns};
    node.feature = -1;
    node.first_right = N_RANKS;  // Above every rank, until `count_left` lowers it.
    job.nodes[index] = node;
    set_flag(job, tree, begin);
    if (job.depth >= job.max_depth || n_rows < job.min_rows_to_split) return;
    if (n_rows <= job.small_rows) {
        job.next_small[atomicAdd(&job.tally->n_small, 1)] = index;
        return;
    }
    const int large = atomicAdd(&job.tally->n_large, 1);
    const int length = max((int)job.chunk_rows, (n_rows + MOST_CHUNKS - 1) / MOST_CHUNKS);
    const int first_chunk = queue_pieces(job.next_chunks, &job.tally->n_chunks, large, n_rows, length);
    const bool is_huge = n_rows >= job.huge_rows;
    if (is_huge) queue_pieces(job.next_spans, &job.tally->n_spans, large, n_rows, (int)job.span_rows);
    const int huge = is_huge ? atomicAdd(&job.tally->n_huge, 1) : -1;
    job.next_large[large] = {index, first_chunk, (n_rows + length - 1) / length, huge, 0, 0};
}

// An item is a tree.
KERNEL(open_roots, 1) {
    const Tree& tree = job.trees[item];
    if (lane() == 0) open_node(job, tree_key(job, item, ROOT), (int)item, 0, tree.n_rows, tree.weight, 0);
}

DEVICE void open_children(const Job& job, const Node& node, int n_left) {
    if (lane() > 1) return;
    const bool is_left = lane() == 0;
    const int begin = node.begin + (is_left ? 0 : n_left), n_rows = is_left ? n_left : node.n_rows - n_left;
    const int weight = is_left ? node.left_weight : node.weight - node.left_weight;
    open_node(job, draw(node.key, lane()), node.tree, begin, n_rows, weight, node.n_left_turns + is_left);
}

// Whether this part of a node's rows shows that the node is not pure. For classes, any part does.
DEVICE bool shows_mixture(const Job& job, Rows all, Rows part) {
    if (!IS_REGRESSION) return all.entries[0].label != all.entries[all.count - 1].label;
    for (int first = 0; first < part.count; first += WARP) {
        const Entry& entry = part.entries[min(first + lane(), part.count - 1)];
        bool differs = false;
        for (int channel = 0; channel < job.n_channels; channel++)
            differs |= target_of(job, entry, channel) != target_of(job, all.entries[0], channel);
        if (vote(differs)) return true;
    }
    return false;
}

// The bins of 16 features in one row. A tile is 32 groups.
struct __align__(GROUP_BYTES) Group {
    unsigned words[GROUP_BYTES / 4];
};

DEVICE int n_groups(const Job& job) { return (int)(job.row_bytes / GROUP_BYTES); }
DEVICE int n_tiles(const Job& job) { return (n_groups(job) + WARP - 1) / WARP; }

DEVICE Group load_group(const Job& job, const Entry& entry, int group) {
    return ((const Group*)(job.table + entry.row * job.row_bytes))[group];
}

// A bit for each byte that is not zero.
DEVICE unsigned marks_of(const Group& differences) {
    unsigned marks = 0;
#pragma unroll
    for (int i = 0; i < GROUP_BYTES / 4; i++) {
        const unsigned word = differences.words[i];
        const unsigned tops = (((word & 0x7F7F7F7F) + 0x7F7F7F7F) | word) & 0x80808080;
        marks |= (tops * 0x00204081 >> 28) << 4 * i;  // The product gathers the four bits at the top.
    }
    return marks;
}

// Mark a tile's features that differ, in this part, from the node's first row. Spare lanes share the rows.
DEVICE void mark_varying(const Job& job, Rows all, Rows part, int tile, unsigned* varying) {
    constexpr int IN_FLIGHT = 4;
    const int across = min(n_groups(job) - tile * WARP, WARP), down = WARP / across;
    if (lane() >= across * down) return;
    const int group = tile * WARP + lane() % across;
    const Group first = load_group(job, all.entries[0], group);
    Group differences{};
    unsigned marks = 0;
    for (int at = lane() / across; at < part.count && marks != 0xFFFF; at += IN_FLIGHT * down) {
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) {
            const Group bins = load_group(job, part.entries[min(at + i * down, part.count - 1)], group);
#pragma unroll
            for (int word = 0; word < GROUP_BYTES / 4; word++)
                differences.words[word] |= bins.words[word] ^ first.words[word];
        }
        marks = marks_of(differences);
    }
    if (marks) atomicOr(varying + group, marks);
}

DEVICE int* own_list(const Job& job) { return job.lists + blockIdx.x * job.row_bytes; }

// Put the drawn features first in this block's list, and return their number. The marks are wiped for reuse.
DEVICE int draw_features(const Job& job, const Node& node, unsigned* varying) {
    int* list = own_list(job);
    int n_listed = 0;
    for (int first = 0; first < n_groups(job); first += WARP) {
        const int group = first + lane();
        unsigned marks = group < n_groups(job) ? varying[group] : 0;
        if (marks) varying[group] = 0;
        const int so_far = n_listed + running_sum(__popc(marks));
        for (; marks; marks &= marks - 1) list[so_far - __popc(marks)] = group * GROUP_BYTES + __ffs(marks) - 1;
        n_listed = from_lane(so_far, WARP - 1);
    }
    __syncthreads();
    const int n_drawn = min((int)job.n_drawn, n_listed);
    if (lane() == 0) {
        for (int i = 0; i < n_drawn; i++) {
            const int other = i + (int)below(draw(node.key, 2 + i), n_listed - i), feature = list[other];
            list[other] = list[i];
            list[i] = feature;
        }
    }
    __syncthreads();
    return n_drawn;
}

// A cut's `order` is its draw, view and rank, in the order that breaks ties.
constexpr int VIEW_ORDER = N_RANKS, DRAW_ORDER = 2 * VIEW_ORDER;

DEVICE Cut no_cut() { return {-1, (cost_t)__longlong_as_double(0x7FF0000000000000LL), 0}; }

DEVICE void keep_better(Cut& best, const Cut& other) {
    if (other.cost < best.cost || (other.cost == best.cost && other.order < best.order)) best = other;
}

DEVICE Cut best_of_lanes(Cut best) {
#pragma unroll
    for (int step = 1; step < WARP; step *= 2) {
        const long long order = __shfl_xor_sync(ALL_LANES, best.order, step);
        const cost_t cost = __shfl_xor_sync(ALL_LANES, best.cost, step);
        const int left_weight = __shfl_xor_sync(ALL_LANES, best.left_weight, step);
        keep_better(best, {order, cost, left_weight});
    }
    return best;
}

// One side of a cut, as its channels are folded in.
struct Side {
    cost_t partial = 0;
    int weight = 0;

    DEVICE void add(amount_t amount) {
        partial = fold(partial, (cost_t)weight, (cost_t)amount);
        if (!IS_REGRESSION) weight += (int)amount;
    }
    DEVICE cost_t cost() const { return side_cost(partial, (cost_t)weight); }
};

// Keep the cut between these sides if they weigh enough, and it is the best so far.
DEVICE void consider(Cut& best, long long order, const Side& left, const Side& right, int least_weight) {
    if (min(left.weight, right.weight) >= least_weight)
        keep_better(best, {order, left.cost() + right.cost(), left.weight});
}

DEVICE void record_split(Node& node, const Cut& best, cost_t own_cost, const int* drawn) {
    node.decrease = own_cost - best.cost;
    node.feature = drawn[best.order / DRAW_ORDER];
    node.shift = (int)(best.order / VIEW_ORDER % 2);
    node.last_left = (int)(best.order % VIEW_ORDER);
    node.left_weight = best.left_weight;
}

// Return how many of these rows go left, and note in the node what else they show.
DEVICE int count_left(const Job& job, Node& node, Rows part) {
    const View view = view_of(job, node, node.feature, node.shift);
    const int last_left = node.last_left;
    int n_left = 0, first_right = N_RANKS;
    bool saw_missing = false;
#pragma unroll 4
    for (int at = lane(); at < part.count; at += WARP) {
        const int bin = view.bin(part.entries[at].row), rank = view.rank(bin);
        saw_missing |= bin == MISSING_BIN;
        if (rank <= last_left) n_left++;
        else first_right = min(first_right, rank);
    }
    if (first_right < N_RANKS) atomicMin(&node.first_right, first_right);
    if (saw_missing) atomicOr(&node.saw_missing, 1);
    return warp_sum(n_left);
}

// Write these rows, in order, from two positions in the node.
DEVICE void move_rows(const Job& job, const Node& node, Rows part, int left_at, int right_at) {
    const View view = view_of(job, node, node.feature, node.shift);
    const int last_left = node.last_left;
    Entry* moved = job.next_entries + node.tree * job.bag_rows + node.begin;
    for (int first = 0; first < part.count; first += WARP) {
        const bool exists = first + lane() < part.count;
        const Entry entry = part.entries[exists ? first + lane() : 0];
        const bool goes_left = exists && view.rank(view.bin(entry.row)) <= last_left;
        const unsigned lefts = vote(goes_left);
        const int n_left_before = count_below(lefts, lane());
        if (exists) moved[goes_left ? left_at + n_left_before : right_at + lane() - n_left_before] = entry;
        left_at += __popc(lefts);
        right_at += WARP - __popc(lefts);
    }
}

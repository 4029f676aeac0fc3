// Bagging, as `bagging.py` and `views.py` define it. Each tree gets the entries of its rows, in order of class.

// Return the row that a draw takes, and the weight that it adds.
DEVICE int drawn_row(const Job& job, long long tree, long long number, int& weight) {
    const unsigned long long* cumulative = job.cumulative_weights;
    weight = 1;
    if (!job.draws_rows) {
        if (cumulative) weight = (int)(cumulative[number] - (number ? cumulative[number - 1] : 0));
        return (int)number;
    }
    const unsigned long long bits = draw(tree_key(job, tree, BAG), number);
    if (!cumulative) return (int)below(bits, job.n_rows);
    const unsigned long long point = bits % cumulative[job.n_rows - 1];
    int low = 0;
    for (int high = (int)job.n_rows - 1; low < high;) {
        const int middle = (low + high) / 2;
        if (cumulative[middle] > point) high = middle;
        else low = middle + 1;
    }
    return low;
}

// An item is 32 draws of one tree. Out-of-bag scoring wants only the flags, and gives no `row_counts`.
KERNEL(draw_bags, 1) {
    const long long n_pieces = (job.n_draws + WARP - 1) / WARP, tree = item / n_pieces;
    const long long number = item % n_pieces * WARP + lane();
    if (number >= job.n_draws) return;
    int weight;
    const int row = drawn_row(job, tree, number, weight);
    if (weight) set_flag(job, tree, job.places[row]);
    if (job.row_counts) atomicAdd(job.row_counts + tree * job.n_rows + row, weight);
    if (job.class_counts && !atomicAdd(job.class_counts + tree * job.n_balanced + job.balanced_classes[row], 1))
        atomicAdd(&job.trees[tree].n_classes, 1);
}

// An item is a tree.
KERNEL(count_flags, 1) {
    int total = 0;
    for (long long first = 0; first < job.n_words; first += WARP) {
        const long long word = item * job.n_words + first + lane();
        const bool exists = first + lane() < job.n_words;
        const int own = exists ? __popc(job.flags[word]) : 0, so_far = total + running_sum(own);
        if (exists) job.flags_before[word] = so_far - own;
        total = from_lane(so_far, WARP - 1);
    }
    if (lane() == 0) job.trees[item].n_flags = total;
}

DEVICE int flags_below(const Job& job, long long tree, int position) {
    const long long word = flag_word(job, tree, position);
    return job.flags_before[word] + count_below(job.flags[word], position % WARP);
}

// An item is 32 rows of one tree.
KERNEL(fill_bags, 1) {
    const long long tree = item / job.n_words;
    const int row = (int)(item % job.n_words) * WARP + lane();
    int weight = row < job.n_rows ? job.row_counts[tree * job.n_rows + row] : 0;
    if (weight && job.class_counts) {
        const int n_drawn = job.class_counts[tree * job.n_balanced + job.balanced_classes[row]];
        weight *= max(SCALED_WEIGHT / job.trees[tree].n_classes / n_drawn, 1);
    }
    if (weight) {
        const int place = job.places[row], label = job.is_regression ? 0 : job.labels[row];
        job.next_entries[tree * job.bag_rows + flags_below(job, tree, place)] = {place, weight, label};
    }
    weight = warp_sum(weight);
    if (lane() == 0) atomicAdd(&job.trees[tree].weight, weight);
}

// Sum each category's weights and weighted scores. An item is a span of one bag, in one nominal feature.
KERNEL(sum_categories, 1) {
    const long long n_spans = (job.bag_rows + job.span_rows - 1) / job.span_rows;
    const long long pair = item / n_spans, tree = pair / job.n_nominal;
    const Rows bag{job.next_entries + tree * job.bag_rows, job.trees[tree].n_flags};
    const Rows rows = bag.part((int)(item % n_spans * job.span_rows), (int)job.span_rows);
    const View view{job.columns + job.nominal_features[pair % job.n_nominal] * job.n_rows, 1, nullptr, 0};
    const unsigned long long key = tree_key(job, tree, CLASS_SCORES);
    const long long target = (job.first_tree + tree) % job.n_channels;
    const Histogram<long long> histogram;
    for (int scores = 0; scores < 2; scores++) {
        const auto amount_of = [&](const Entry& entry) -> long long {
            if (!scores) return entry.weight;
            if (job.is_regression) return entry.weight * job.targets[entry.row * job.n_channels + target];
            return entry.weight * (long long)(draw(key, entry.label) >> 44);
        };
        long long sums[OWN_RANKS];
        histogram.count(rows, ANY_LABEL, view, amount_of, sums);
        add_own_ranks(job.category_sums + (2 * pair + scores) * N_RANKS, sums);
    }
}

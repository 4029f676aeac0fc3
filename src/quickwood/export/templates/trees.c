/* Leaves are numbered left to right through the forest. Splits are in preorder, and a tree has one fewer of
 * them than of leaves, so the number of leaves to the left of each split is all the shape that a walk needs. */
#define FOREST_N_TREES {{ n_trees }}
{{ table("first_leaf") }}
{{ table("left_leaves") }}

/* Equal splits share a test. It reads value `test_reads / 2`, and sends NAN left if `test_reads` is odd. */
{{ table("split_test") }}
{{ table("test_reads") }}
{{ table("thresholds") }}
{% if n_sets %}

/* The first tests are of category sets, and have no threshold. Each value lists the members of all its sets,
 * ascending. A set has a bit for each of those, which is 0 if it belongs. */
#define FOREST_N_SETS {{ n_sets }}
{{ table("first_member") }}
{{ table("members") }}
{{ table("first_bit") }}
{{ table("set_bits") }}

static int forest_is_member(size_t set, size_t input, forest_value value) {
    size_t low = forest_first_member[input], high = forest_first_member[input + 1];
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        const forest_value member = (forest_value)forest_members[middle];
        if (member == value) {
            const uint64_t bit = (uint64_t)forest_first_bit[set] + (middle - forest_first_member[input]);
            return !(forest_set_bits[bit / 8] >> bit % 8 & 1);
        }
        if (member < value) low = middle + 1;
        else high = middle;
    }
    return 0;
}
{% endif %}

static int forest_goes_left(size_t test, const forest_value *values) {
    const size_t input = forest_test_reads[test] / 2u;
    if (isnan(values[input])) return forest_test_reads[test] & 1;
{% if n_sets %}
    if (test < FOREST_N_SETS) return forest_is_member(test, input, values[input]);
    return values[input] <= (forest_value)forest_thresholds[test - FOREST_N_SETS];
{% else %}
    return values[input] <= (forest_value)forest_thresholds[test];
{% endif %}
}

static size_t forest_find_leaf(size_t tree, const forest_value *values) {
    size_t leaf = forest_first_leaf[tree], n_leaves = forest_first_leaf[tree + 1] - leaf, split = leaf - tree;
    while (n_leaves > 1) {
        const size_t n_left = forest_left_leaves[split];
        if (forest_goes_left(forest_split_test[split], values)) {
            split += 1;
            n_leaves = n_left;
        } else {
            split += n_left;
            leaf += n_left;
            n_leaves -= n_left;
        }
    }
    return leaf;
}

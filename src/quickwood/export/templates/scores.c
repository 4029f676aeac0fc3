#define FOREST_LEAF_WIDTH {{ leaf_width }}
{{ table("leaf_values") }}
{% if shares_leaves %}
/* Equal leaves share a row of those. */
{{ table("leaf_row") }}
{% endif %}

static forest_score forest_leaf_value(size_t leaf, size_t i) {
{% if shares_leaves %}
    return (forest_score)forest_leaf_values[(size_t)forest_leaf_row[leaf] * FOREST_LEAF_WIDTH + i];
{% else %}
    return (forest_score)forest_leaf_values[leaf * FOREST_LEAF_WIDTH + i];
{% endif %}
}
{% if is_linear %}

/* A leaf is a constant plus its terms, unless one of their values is missing. */
{{ table("leaf_constant") }}
{{ table("first_term") }}
{{ table("term_value") }}
{{ table("term_weight") }}

static double forest_linear_value(size_t leaf, const forest_value *values) {
    double total = (double)forest_leaf_constant[leaf];
    for (size_t term = forest_first_term[leaf]; term < forest_first_term[leaf + 1]; term++) {
        const double value = (double)values[forest_term_value[term]];
        if (isnan(value)) return forest_leaf_value(leaf, 0);
        /* Volatile, so that no compiler fuses the product with the sum. */
        const volatile double product = (double)forest_term_weight[term] * value;
        total += product;
    }
    return total;
}
{% endif %}

{% if is_median %}
{{ table("tree_weight") }}

/* Returns the least leaf at which the trees' weights so far reach half their total. */
static forest_score forest_median(const forest_value *values) {
    struct { forest_score leaf; size_t tree; } sorted[FOREST_N_TREES];
    for (size_t tree = 0; tree < FOREST_N_TREES; tree++) {
        const forest_score leaf = forest_leaf_value(forest_find_leaf(tree, values), 0);
        size_t at = tree;
        for (; at > 0 && sorted[at - 1].leaf > leaf; at--) sorted[at] = sorted[at - 1];
        sorted[at].leaf = leaf;
        sorted[at].tree = tree;
    }
    double total = 0, so_far = 0;
    for (size_t at = 0; at < FOREST_N_TREES; at++) total += (double)forest_tree_weight[sorted[at].tree];
    for (size_t at = 0; at + 1 < FOREST_N_TREES; at++) {
        so_far += (double)forest_tree_weight[sorted[at].tree];
        if (so_far >= total / 2) return sorted[at].leaf;
    }
    return sorted[FOREST_N_TREES - 1].leaf;
}

{% else %}
{{ table("start") }}
{% if has_tree_outputs %}
/* The first score that each tree's leaves belong to. */
{{ table("tree_output") }}
{% endif %}
{% endif %}

static void forest_sums(const forest_value *values, forest_score *scores) {
{% if is_median %}
    scores[0] = forest_median(values);
{% else %}
    for (size_t i = 0; i < FOREST_N_OUTPUTS; i++) scores[i] = (forest_score)forest_start[i];
    for (size_t tree = 0; tree != FOREST_N_TREES; tree++) {
        const size_t leaf = forest_find_leaf(tree, values);
{% if has_tree_outputs %}
        forest_score *own = scores + forest_tree_output[tree];
{% else %}
        forest_score *own = scores;
{% endif %}
{% if is_linear %}
        own[0] += forest_linear_value(leaf, values);
{% elif is_sum %}
        for (size_t i = 0; i < FOREST_LEAF_WIDTH; i++) own[i] += forest_leaf_value(leaf, i);
{% else %}
        for (size_t i = 0; i < FOREST_LEAF_WIDTH; i++) {
            const forest_score value = forest_leaf_value(leaf, i);
            if (value {{ "<" if is_minimum else ">" }} own[i]) own[i] = value;
        }
{% endif %}
    }
{% endif %}
}

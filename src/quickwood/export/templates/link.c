{% if has_formula %}
/* Basic operations alone, so that every machine gives the same bits. No compiler fuses a volatile product. */
{% endif %}
{% if transform %}
{{ transform }}

{% endif %}
{% if helper %}
{{ helper }}

{% endif %}
{% if has_softmax %}
static void forest_softmax(forest_score *scores) {
    forest_score highest = scores[0];
    double total = 0;
    for (size_t i = 1; i < FOREST_N_OUTPUTS; i++) highest = scores[i] > highest ? scores[i] : highest;
    for (size_t i = 0; i < FOREST_N_OUTPUTS; i++) {
        scores[i] = forest_exp(scores[i] - highest);
        total += (double)scores[i];
    }
    for (size_t i = 0; i < FOREST_N_OUTPUTS; i++) scores[i] /= (forest_score)total;
}

{% endif %}
static void forest_outputs(const forest_value *values, forest_score *scores) {
    forest_raw_scores(values, scores);
{% if transform %}
    for (size_t i = 0; i < FOREST_N_OUTPUTS; i++) scores[i] = forest_transform(scores[i]);
{% endif %}
{% if is_softmax %}
    forest_softmax(scores);
{% endif %}
{% if is_softmax_zero %}
    /* Scores of zero take no part, and stay zero. */
    int any_takes_part = 0;
    for (size_t i = 0; i < FOREST_N_OUTPUTS; i++) {
        if (scores[i] != 0) any_takes_part = 1;
        else scores[i] = -INFINITY;
    }
    forest_softmax(scores);
    for (size_t i = 0; i < FOREST_N_OUTPUTS && !any_takes_part; i++) scores[i] = 0;
{% endif %}
{% if is_mean_and_variance %}
    scores[FOREST_N_OUTPUTS - 1] = forest_exp(scores[FOREST_N_OUTPUTS - 1] * 2);
{% endif %}
{% if is_sort %}
    for (size_t i = 1; i < FOREST_N_OUTPUTS; i++) {
        const forest_score score = scores[i];
        size_t at = i;
        for (; at > 0 && scores[at - 1] > score; at--) scores[at] = scores[at - 1];
        scores[at] = score;
    }
{% endif %}
{% if is_cumulative_softplus %}
    for (size_t i = 1; i < FOREST_N_OUTPUTS; i++)
        scores[i] = scores[i - 1] + (forest_softplus(scores[i]) + {{ least_gap }});
{% endif %}
}
{% if has_probabilities %}

static void forest_probabilities(const forest_value *values, forest_score *probabilities) {
{% if has_complement %}
    forest_outputs(values, probabilities + 1);
    probabilities[0] = 1 - probabilities[1];
{% else %}
    forest_outputs(values, probabilities);
{% endif %}
}
{% endif %}
{% if has_labels %}

{% if not has_binary_scores %}
/* Where each target's scores start. The highest wins, and the first of equals. */
{{ table("first_class") }}

{% endif %}
static void forest_class_index(const forest_value *values, int64_t *indices) {
    forest_score scores[FOREST_N_OUTPUTS];
{% if decides_on_raw %}
    forest_raw_scores(values, scores);
{% else %}
    forest_outputs(values, scores);
{% endif %}
    for (size_t target = 0; target < FOREST_N_TARGETS; target++) {
{% if has_binary_scores %}
        indices[target] = scores[target] {{ passes }} {{ class_threshold }};
{% else %}
        size_t winner = forest_first_class[target];
        for (size_t rival = winner + 1; rival < forest_first_class[target + 1]; rival++)
            if (scores[rival] > scores[winner]) winner = rival;
        indices[target] = (int64_t)(winner - forest_first_class[target]);
{% endif %}
    }
}
{% endif %}

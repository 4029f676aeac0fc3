static int forest_read_{{ row_type }}(const {{ row_type }} *row, forest_value *values) {
{% if n_lookups %}
    float derived[FOREST_N_DERIVED];
    forest_derive(row, derived);
{% endif %}
    for (size_t i = 0; i != FOREST_N_VALUES; i++) {
{% if n_lookups %}
        const size_t column = forest_value_column[i];
        forest_value value =
            column < FOREST_N_FEATURES ? forest_rounded(row[column]) : derived[column - FOREST_N_FEATURES];
{% else %}
        forest_value value = (forest_value)row[forest_value_column[i]];
{% if has_marker %}
        if (value == {{ markers[row_type] }}) value = NAN;
{% endif %}
{% endif %}
{% if refuses_missing %}
        if (isnan(value)) return {{ whole | upper }}_REFUSED;
{% endif %}
{% if refuses_infinity %}
        if (isinf(value)) return {{ whole | upper }}_REFUSED;
{% endif %}
{% if has_zero_band %}
        if (value >= -{{ zero_band }} && value <= {{ zero_band }}) value = 0;
{% endif %}
{% if has_zero_rule %}
        if (value == 0 && forest_value_rule[i] == FOREST_ZERO_IS_MISSING) value = NAN;
{% endif %}
{% if has_rounding %}
        if (forest_value_rule[i] == FOREST_FLOORED || forest_value_rule[i] == FOREST_TRUNCATED)
            value = forest_whole(value, forest_value_rule[i] == FOREST_FLOORED);
{% endif %}
        values[i] = value;
    }
    return {{ whole | upper }}_SUCCESS;
}

/* The trees test *values*: the cells of these columns, read as the library that trained them reads them. */
typedef {{ value_type }} forest_value;
#define FOREST_N_VALUES {{ n_values }}
{{ table("value_column") }}
{% if has_rules %}

/* Each value's rule. */
#define FOREST_ZERO_IS_MISSING {{ zero_is_missing }}
#define FOREST_FLOORED {{ floored }}
#define FOREST_TRUNCATED {{ truncated }}
{{ table("value_rule") }}
{% endif %}
{% if has_rounding %}

/* Returns the whole number towards zero, or below. */
static forest_value forest_whole(forest_value value, int floors) {
    if (!(value > -{{ whole_from }} && value < {{ whole_from }})) return value;
    const forest_value whole = (forest_value)({{ whole_type }})value;
    return floors && whole > value ? whole - 1 : whole;
}
{% endif %}

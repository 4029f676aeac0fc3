{% include "forest.c" %}
{% for function in functions %}

{{ signature(function) }} {
    forest_value values[{{ n_slots }}] = {0};
    for (; n_rows > 0; n_rows--, rows += FOREST_N_FEATURES, out += FOREST_{{ function.width }}) {
        if (forest_read_{{ function.row_dtype }}(rows, values) != FOREST_SUCCESS) return FOREST_REFUSED;
        {{ function.stem }}(values, out);
    }
    return FOREST_SUCCESS;
}
{% endfor %}

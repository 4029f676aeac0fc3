/* The model is run in stages, on a *working row*. That starts with copies of these columns of the input.
 * Each stage reads what is there already, and adds its results. */
#define FOREST_N_WORKING {{ width }}
#define FOREST_N_COPIED {{ sources | length }}
{{ table("sources") }}
{% for definition in definitions %}

{{ definition }}
{% endfor %}
{% for output in outputs %}

{{ table(output.stem ~ "_places", output.places) }}

static int forest_{{ output.stem }}(double *row, {{ output.type }} *out) {
{% for symbol, may_refuse in output.stages %}
{% if may_refuse %}
    if ({{ symbol }}(row)) return FOREST_REFUSED;
{% else %}
    {{ symbol }}(row);
{% endif %}
{% endfor %}
    for (size_t i = 0; i < FOREST_{{ output.width }}; i++) out[i] = ({{ output.type }})row[forest_{{ output.stem }}_places[i]];
    return FOREST_SUCCESS;
}
{% endfor %}
{% for function in functions %}

{{ signature(function) }} {
    double row[FOREST_N_WORKING] = {0};
    for (; n_rows > 0; n_rows--, rows += FOREST_N_FEATURES, out += FOREST_{{ function.width }}) {
        for (size_t i = 0; i != FOREST_N_COPIED; i++) row[i] = rows[forest_sources[i]];
        if ({{ function.stem }}(row, out) != FOREST_SUCCESS) return FOREST_REFUSED;
    }
    return FOREST_SUCCESS;
}
{% endfor %}

{% if takes_scratch %}
int {{ symbol }}(
    const {{ row_type }} *rows, size_t n_rows, {{ out_type }} *out, void *scratch, size_t scratch_bytes)
{% else %}
int {{ symbol }}(const {{ row_type }} *rows, size_t n_rows, {{ out_type }} *out)
{% endif %}

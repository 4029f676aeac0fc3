/* Further columns are derived from a row by look-ups. A look-up's key is made of parts: a category's hash,
 * or the outcome of a test. Its keys ascend. It has `width` entries for each, and then for any other key. */
#define FOREST_N_LOOKUPS {{ n_lookups }}
#define FOREST_N_DERIVED {{ n_derived }}
{{ table("first_part") }}
{{ table("part_column") }}
{{ table("part_holds_hashes") }}
{{ table("part_kind") }}
{{ table("part_value") }}
{{ table("first_key") }}
{{ table("keys") }}
{{ table("lookup_width") }}
{{ table("first_entry") }}
{{ table("entries") }}

static float forest_rounded(double cell) {
{% if has_marker %}
    if ((float)cell == {{ lookup_marker }}) return NAN;
{% endif %}
    return (float)cell;
}

static uint64_t forest_key_part(size_t part, const double *row) {
    const double given = row[forest_part_column[part]], value = (double)forest_part_value[part];
    const double cell = forest_part_holds_hashes[part] ? given : (double)forest_rounded(given);
    switch (forest_part_kind[part]) {
    case {{ equal }}: return cell == value;
    case {{ above }}: return cell > value;
    case {{ above_or_missing }}: return cell > value || isnan(cell);
    default: return cell >= -2147483648.0 && cell <= 2147483648.0 ? (uint64_t)(int64_t)cell : 0;
    }
}

static void forest_derive(const double *row, float *derived) {
    for (size_t lookup = 0; lookup < FOREST_N_LOOKUPS; lookup++) {
        uint64_t key = 0;
        for (size_t part = forest_first_part[lookup]; part < forest_first_part[lookup + 1]; part++)
            key = (key + forest_key_part(part, row) * {{ key_factor }}) * {{ key_factor }};

        const size_t first = forest_first_key[lookup], stop = forest_first_key[lookup + 1];
        size_t low = first, high = stop;
        while (low < high) {
            const size_t middle = low + (high - low) / 2;
            if (forest_keys[middle] < key) low = middle + 1;
            else high = middle;
        }
        const size_t width = forest_lookup_width[lookup];
        const size_t found = (low < stop && forest_keys[low] == key ? low : stop) - first;
        for (size_t i = 0; i < width; i++)
            *derived++ = (float)forest_entries[forest_first_entry[lookup] + found * width + i];
    }
}

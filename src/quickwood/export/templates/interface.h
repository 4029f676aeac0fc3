#ifndef FOREST_DECLARED
#define FOREST_DECLARED

{% if hashed_columns %}
#include <math.h>
{% endif %}
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FOREST_N_FEATURES {{ n_features }}
#define FOREST_N_RAW_SCORES {{ n_raw_scores }}
#define FOREST_N_OUTPUTS {{ n_outputs }}
{% if n_probabilities %}
#define FOREST_N_PROBABILITIES {{ n_probabilities }}
{% endif %}
{% if n_targets %}
#define FOREST_N_TARGETS {{ n_targets }}
{% endif %}
{% for list in lists %}

{{ list }}
{% endfor %}

typedef {{ score_type }} forest_score;

/* Each function reads `n_rows` rows of FOREST_N_FEATURES numbers, one row after another, and writes each
 * row's results to `out` in turn. Nothing is allocated, and any number of threads may call at once.
 * NAN is a missing value.
{% if has_marker %}
 * So is {{ marker }}.
{% endif %}
{% if has_steps %}
 * Give each column as the pipeline takes it, before any step. A column with no list above holds its own
 * number, even if that is a category.
{% endif %}
{% if why_no_floats %}
 * Rows are double only: {{ why_no_floats }}.
{% endif %}
 * It returns one of these. After any but FOREST_SUCCESS, `out` holds nothing of use.
 */
#define FOREST_SUCCESS {{ success }}
{% if refusals %}
#define FOREST_REFUSED {{ refused }} /* A value that the trees use is {{ refusals }}. */
{% else %}
#define FOREST_REFUSED {{ refused }} /* This model refuses no value. */
{% endif %}
{% if takes_scratch %}
#define FOREST_SCRATCH_TOO_SMALL {{ scratch_too_small }}
#define FOREST_UNSUPPORTED_CPU {{ unsupported_cpu }}

/* `scratch` is memory for the call alone, of at least this size. Its alignment and contents do not matter. */
#define FOREST_SCRATCH_BYTES {{ scratch_bytes }}
#define FOREST_ROW_SCRATCH_BYTES {{ row_scratch_bytes }} /* Enough for a call of one row. */

/* The name of the instruction set that calls use on this CPU, or NULL if it is unsupported. */
const char *forest_isa(void);
{% endif %}

{% if outputs_follow_raw %}
/* FOREST_N_RAW_SCORES scores a row, before the output function. */
{% else %}
/* FOREST_N_RAW_SCORES scores a row, as `predict_raw` gives them. Later stages come before the outputs. */
{% endif %}
{{ raw_scores }}

/* FOREST_N_OUTPUTS scores a row, after the output function ({{ function }}). */
{{ outputs }}
{% if probabilities %}

{% if has_binary_targets %}
/* FOREST_N_PROBABILITIES a row: that of each target's second class. */
{% else %}
/* FOREST_N_PROBABILITIES a row: one for each class, in order. */
{% endif %}
{{ probabilities }}
{% endif %}
{% if class_index %}

/* FOREST_N_TARGETS a row: the position of the predicted class among the class names. */
{{ class_index }}
{% endif %}
{% if hashed_columns %}

/* The model knows the categories of some columns by their hashes: {{ hashed_columns | join(", ") }}.
 * This returns the cell for a category, given as `length` bytes of UTF-8. Give an integer as its digits.
 */
{% if hashing %}
static inline double forest_category(size_t column, const char *text, size_t length);

{{ hashing }}
{% else %}
double forest_category(size_t column, const char *text, size_t length);
{% endif %}
{% endif %}

#ifdef __cplusplus
}
#endif

#endif

{% include "values.c" %}

{% if n_lookups %}
{% include "lookups.c" %}

{% endif %}
{% for row_type in markers %}
{% include "read.c" %}

{% endfor %}
{% include "trees.c" %}

{% include "scores.c" %}
{% for step, definition in steps.items() %}

{% if loop.first %}
/* The steps from sums to outputs use basic operations alone, so that every machine gives the same bits.
 * No compiler fuses a volatile product. */
{% endif %}
{% for key in step.tables %}
{{ table(key) }}
{% endfor %}
{{ definition }}
{% endfor %}
{% for definition in outputs %}

{{ definition }}
{% endfor %}

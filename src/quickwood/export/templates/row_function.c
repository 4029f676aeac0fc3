/* {{ title }} */
{% for key in tables %}
{{ table(key, tables[key]) }}
{% endfor %}
{{ definition }}

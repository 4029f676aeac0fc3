/* Input that comes a column at a time, through Apache Arrow's C data interface. */

struct ArrowSchema {
    const char *format, *name, *metadata;
    int64_t flags, n_children;
    struct ArrowSchema **children, *dictionary;
    void (*release)(struct ArrowSchema *);
    void *private_data;
};

struct ArrowArray {
    int64_t length, null_count, offset, n_buffers, n_children;
    const void **buffers;
    struct ArrowArray **children, *dictionary;
    void (*release)(struct ArrowArray *);
    void *private_data;
};

typedef struct {
    const struct ArrowSchema *type;
    const struct ArrowArray *cells;
} arrow_array;

#define DAMAGED UINT32_MAX /* As a cell's kind. */
#define MOST_REMEMBERED 256
#define KEY_WORDS 4

static int is_among(char format, const char *formats) {
    while (*formats && *formats != format) formats++;
    return *formats;
}

/* Returns a type's letter: Arrow's own, but 'u' or 'U' for bytes too, and 'v' for views. 0: it is not read. */
static char letter_of(const struct ArrowSchema *type) {
    const char *format = type->format;
    if (format[0] == 'v') return (format[1] == 'u' || format[1] == 'z') && !format[2] ? 'v' : 0;
    if (!is_among(format[0], "nbcCsSiIlLfguUzZ") || format[1]) return 0;
    return format[0] == 'z' ? 'u' : format[0] == 'Z' ? 'U' : format[0];
}

static int is_set(const void *bits, int64_t at) { return ((const uint8_t *)bits)[at >> 3] >> (at & 7) & 1; }

static int has_nulls(const struct ArrowArray *cells) {
    return cells->null_count && cells->n_buffers && cells->buffers[0];
}

/* Arrow only recommends that buffers be aligned. */
#define ITEM(type, buffer, at) (((const struct __attribute__((packed)) { type item; } *)(buffer))[at].item)

static quickwood_value text_between(const char *bytes, int64_t start, int64_t stop) {
    if (start < 0 || stop < start || stop - start > UINT32_MAX || (!bytes && stop > start))
        return (quickwood_value){.kind = DAMAGED};
    return text_of(stop > start ? bytes + start : "", (size_t)(stop - start));
}

/* A view has four words: its length, and then its text if that fits, or else a prefix, a buffer and an offset. */
static quickwood_value viewed_text(const struct ArrowArray *cells, int64_t at) {
    const char *view = (const char *)cells->buffers[1] + 16 * at;
    const int64_t length = ITEM(int32_t, view, 0), buffer = ITEM(int32_t, view, 2), start = ITEM(int32_t, view, 3);
    if (length <= 12) return text_between(view + 4, 0, length);
    const void *sizes = cells->buffers[cells->n_buffers - 1];
    if (buffer < 0 || buffer >= cells->n_buffers - 3 || !sizes || start + length > ITEM(int64_t, sizes, buffer))
        return (quickwood_value){.kind = DAMAGED};
    return text_between(cells->buffers[2 + buffer], start, start + length);
}

static inline __attribute__((always_inline)) quickwood_value item_of(const struct ArrowArray *cells, char letter, int64_t at) {
    at += cells->offset;
    if (letter == 'n' || (has_nulls(cells) && !is_set(cells->buffers[0], at))) return quickwood_missing();
    const void *data = cells->buffers[1];
    switch (letter) {
    case 'b': return quickwood_integer(is_set(data, at));
    case 'c': return quickwood_integer(ITEM(int8_t, data, at));
    case 'C': return quickwood_integer(ITEM(uint8_t, data, at));
    case 's': return quickwood_integer(ITEM(int16_t, data, at));
    case 'S': return quickwood_integer(ITEM(uint16_t, data, at));
    case 'i': return quickwood_integer(ITEM(int32_t, data, at));
    case 'I': return quickwood_integer(ITEM(uint32_t, data, at));
    case 'l': case 'L': return quickwood_integer(ITEM(int64_t, data, at));
    case 'f': return quickwood_number(ITEM(float, data, at));
    case 'g': return quickwood_number(ITEM(double, data, at));
    case 'u': return text_between(cells->buffers[2], ITEM(int32_t, data, at), ITEM(int32_t, data, at + 1));
    case 'U': return text_between(cells->buffers[2], ITEM(int64_t, data, at), ITEM(int64_t, data, at + 1));
    default: return viewed_text(cells, at);
    }
}

static quickwood_value decoded(arrow_array column, quickwood_value index) {
    if (index.kind == QUICKWOOD_MISSING || !column.type->dictionary) return index;
    if ((uint64_t)index.as.integer >= (uint64_t)column.cells->dictionary->length) return (quickwood_value){.kind = DAMAGED};
    return item_of(column.cells->dictionary, letter_of(column.type->dictionary), index.as.integer);
}

static arrow_array column_of(const call *own, size_t column) {
    const arrow_array *batch = own->input;
    return (arrow_array){batch->type->children[own->places[column]], batch->cells->children[own->places[column]]};
}

static int64_t first_row_of(const call *own) { return ((const arrow_array *)own->input)->cells->offset; }

static quickwood_value arrow_cell(const call *own, size_t row, size_t column) {
    const arrow_array given = column_of(own, column);
    return decoded(given, item_of(given.cells, letter_of(given.type), first_row_of(own) + (int64_t)row));
}

/* Unlike a record's, a table's integers are rounded straight to the precision that the model compares in. */
static double number_of_integer(int64_t bits, int is_unsigned) {
    if (is_unsigned) return INNER.rounds_integers ? (float)(uint64_t)bits : (double)(uint64_t)bits;
    return INNER.rounds_integers ? (float)bits : (double)bits;
}

/* What a column's cells have been translated to in this block, so that most need no search. An integer or a dictionary's
 * index is its own key. Short text is known by its bytes, which take no branch to hash or compare. */
typedef struct {
    uint64_t words[KEY_WORDS];
    double code;
} remembered;
typedef struct {
    uint8_t sizes[MOST_REMEMBERED]; /* 0 in an empty place. For text, its length plus one. */
    remembered cells[MOST_REMEMBERED];
} memory;

/* It reads a whole key's bytes, and masks those that follow the text. */
static inline size_t place_of_text(const char *text, size_t length, uint64_t *words) {
    static const int64_t masks[2 * KEY_WORDS] = {-1, -1, -1, -1};
    uint64_t mixed = 0;
    for (int at = 0; at < KEY_WORDS; at++) {
        words[at] = ITEM(uint64_t, text, at) & ITEM(uint64_t, (const char *)masks + 8 * KEY_WORDS - length, at);
        mixed ^= words[at] << at;
    }
    return (size_t)((mixed ^ mixed >> 29) * 0x9E3779B97F4A7C15u >> 56);
}

static int translate_arrow(const call *own, size_t row, size_t column, double *out) {
    const field *reader = INNER.fields[column];
    const struct ArrowSchema *type = column_of(own, column).type;
    const int is_unsigned = (type->dictionary ? type->dictionary : type)->format[0] == 'L';
    const quickwood_value cell = arrow_cell(own, row, column);
    if (cell.kind == DAMAGED)
        return fail(own->results, QUICKWOOD_BAD_CALL, "row %n, %c points outside its Arrow array", row, column);
    if (cell.kind == QUICKWOOD_INTEGER && reader->in_records == AS_NUMBER)
        *out = number_of_integer(cell.as.integer, is_unsigned);
    else if (cell.kind == QUICKWOOD_INTEGER && is_unsigned && cell.as.integer < 0)
        return fail(own->results, QUICKWOOD_REFUSED, "row %n, %c holds a category of 2**63 or more, which only Python "
                                                     "can look up", row, column);
    else if (!translate(reader, reader->in_records, cell, out))
        return refuse_cell(own->results, row, column, cell, reader->in_records == AS_NUMBER ? NOT_A_NUMBER : reader->objection);
    return QUICKWOOD_SUCCESS;
}

/* The loop for any cells. Where `letter` is a constant, it is compiled for that type alone. */
static inline __attribute__((always_inline)) int fill_cells(const call *own, size_t column, size_t first, size_t count,
                                                            char letter, memory *seen) {
    const arrow_array given = column_of(own, column);
    const struct ArrowArray cells = *given.cells;
    const int is_coded = given.type->dictionary != NULL, is_text = letter == 'u' || letter == 'U';
    const int is_number = !is_coded && INNER.fields[column]->in_records == AS_NUMBER;
    const int64_t start = first_row_of(own) + (int64_t)first, last = cells.offset + cells.length;
    const int64_t n_bytes = letter == 'u' ? ITEM(int32_t, cells.buffers[1], last)
                            : is_text     ? ITEM(int64_t, cells.buffers[1], last) : 0;
    const size_t stride = MODEL.n_columns;
    const float marker = letter == 'f' ? INNER.float_marker : (float)MISSING;
    double *out = own->block + column;
    for (size_t row = 0; row < count; row++, out += stride) {
        const quickwood_value item = item_of(&cells, letter, start + (int64_t)row);
        if (is_number && item.kind <= QUICKWOOD_INTEGER) {
            *out = item.kind == QUICKWOOD_INTEGER ? number_of_integer(item.as.integer, letter == 'L')
                   : item.kind == QUICKWOOD_MISSING || item.as.number == marker ? MISSING : item.as.number;
            continue;
        }
        uint64_t words[KEY_WORDS] = {0}, difference = 0;
        size_t size = 0, place = 0;
        if (item.kind == QUICKWOOD_INTEGER) {
            size = 1, words[0] = (uint64_t)item.as.integer, place = words[0] % MOST_REMEMBERED;
        } else if (is_text && item.kind == QUICKWOOD_TEXT && item.length && item.length <= 8 * KEY_WORDS &&
                   item.as.text - (const char *)cells.buffers[2] + 8 * KEY_WORDS <= n_bytes) {
            size = item.length + 1, place = place_of_text(item.as.text, item.length, words);
        }
        remembered *known = seen->cells + place;
        if (size && seen->sizes[place] == size) {
            for (int at = 0; at < KEY_WORDS; at++) difference |= known->words[at] ^ words[at];
            *out = known->code;
            if (!difference) continue;
        }
        const int status = translate_arrow(own, first + row, column, out);
        if (status) return status;
        if (size) seen->sizes[place] = (uint8_t)size, memcpy(known->words, words, sizeof words), known->code = *out;
    }
    return QUICKWOOD_SUCCESS;
}

static int fill_column(const call *own, size_t column, size_t first, size_t count) {
    if (INNER.fields[column]->in_records == IGNORED) {
        for (size_t row = 0; row < count; row++) own->block[row * MODEL.n_columns + column] = MISSING;
        return QUICKWOOD_SUCCESS;
    }
    memory seen;
    __builtin_memset(seen.sizes, 0, sizeof seen.sizes);
    const char letter = letter_of(column_of(own, column).type);
    switch (letter) {
    case 'f': return fill_cells(own, column, first, count, 'f', &seen);
    case 'g': return fill_cells(own, column, first, count, 'g', &seen);
    case 'l': return fill_cells(own, column, first, count, 'l', &seen);
    case 'u': return fill_cells(own, column, first, count, 'u', &seen);
    case 'U': return fill_cells(own, column, first, count, 'U', &seen);
    default: return fill_cells(own, column, first, count, letter, &seen);
    }
}

static int fill_from_arrow(const call *own, size_t first, size_t count) {
    int status = QUICKWOOD_SUCCESS;
    for (size_t column = 0; !status && column < MODEL.n_columns; column++) status = fill_column(own, column, first, count);
    return status;
}

static int is_present(arrow_array given) {
    return given.type && given.cells && given.type->format && given.cells->offset >= 0 && given.cells->length >= 0 &&
           given.cells->offset <= INT64_MAX - given.cells->length && (given.cells->buffers || !given.cells->n_buffers);
}

static int has_buffers(arrow_array given) {
    const char letter = letter_of(given.type);
    const int64_t n_buffers = letter == 'n' ? 0 : is_among(letter, "uUv") ? 3 : 2;
    return given.cells->n_buffers >= n_buffers && (!n_buffers || !given.cells->length || given.cells->buffers[1]);
}

static int check_column(const call *own, size_t column) {
    const field *reader = INNER.fields[column];
    const arrow_array given = column_of(own, column);
    const int is_coded = is_present(given) && given.type->dictionary;
    const arrow_array values = is_coded ? (arrow_array){given.type->dictionary, given.cells->dictionary} : given;
    if (!is_present(values)) return fail(own->results, QUICKWOOD_BAD_CALL, "%c is not a valid Arrow array", column);

    const char *format = values.type->format;
    if (!is_coded && format[0] && !format[1] && is_among(format[0], reader->narrow_formats))
        return fail(own->results, QUICKWOOD_REFUSED, "%c has the Arrow type %q, in which the pipeline's steps would "
                    "round otherwise; cast it to float64", column, format);
    if (reader->in_records == IGNORED) return QUICKWOOD_SUCCESS;
    if (!letter_of(values.type) || values.type->dictionary)
        return fail(own->results, QUICKWOOD_REFUSED, "%c has the Arrow type %q; cast it to float64, an integer or "
                    "text", column, format);
    if (is_coded && !reader->takes_dictionaries)
        return fail(own->results, QUICKWOOD_REFUSED, "%c holds categories, and the model was trained on numbers "
                    "there; pass numbers", column);
    if (!has_buffers(given) || !has_buffers(values) || (is_coded && !is_among(letter_of(given.type), "cCsSiIlL")) ||
        given.cells->length - first_row_of(own) < (int64_t)own->n_rows)
        return fail(own->results, QUICKWOOD_BAD_CALL, "%c is not a valid Arrow array", column);
    return QUICKWOOD_SUCCESS;
}

static const char *child_name(const void *children, size_t position) {
    const struct ArrowSchema *child = ((struct ArrowSchema *const *)children)[position];
    return child ? child->name : NULL;
}

int quickwood_predict_arrow(const struct ArrowSchema *schema, const struct ArrowArray *cells,
                            quickwood_results *results) {
    if (!results) return QUICKWOOD_BAD_CALL;
    const arrow_array batch = {schema, cells};
    if (!schema || !cells || !schema->release || !cells->release)
        return fail(results, QUICKWOOD_BAD_CALL, "the Arrow schema or batch is NULL, or has been released");
    if (!is_present(batch) || strlen(schema->format) != 2 || memcmp(schema->format, "+s", 2) || schema->n_children < 0 ||
        schema->n_children != cells->n_children || (cells->n_children && !(schema->children && cells->children)))
        return fail(results, QUICKWOOD_BAD_CALL, "pass an Arrow record batch or struct array, with its own schema");
    for (int64_t row = 0; has_nulls(cells) && row < cells->length; row++)
        if (!is_set(cells->buffers[0], cells->offset + row))
            return fail(results, QUICKWOOD_REFUSED, "row %n is null as a whole; drop it", (size_t)row);

    call own = {results, (size_t)cells->length, .input = &batch, .fill = fill_from_arrow, .cell = arrow_cell};
    int status = begin(&own);
    if (!status) status = locate(results, child_name, schema->children, (size_t)schema->n_children, own.places, own.spelling);
    for (size_t column = 0; !status && column < MODEL.n_columns; column++)
        if (own.places[column] != ABSENT) status = check_column(&own, column);
    return end(&own, status ? status : score(&own));
}

/* Usage: predict FUNCTION. Reads rows from standard input, and writes that function's results.
 *
 * Calls grow from no rows to thousands, so that each of an object's kernels has its turn. The rows, the
 * results and the scratch each end at a page that may not be touched.
 */
#define _DEFAULT_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include MODEL

#ifdef FOREST_SCRATCH_BYTES
#define SCRATCH_BYTES(n_rows) ((n_rows) > 1 ? FOREST_SCRATCH_BYTES : FOREST_ROW_SCRATCH_BYTES)
#define SCRATCH(n_rows) , fenced(SCRATCH_BYTES(n_rows)), SCRATCH_BYTES(n_rows)
#else
#define SCRATCH(n_rows)
#endif

static void *fenced(size_t n_bytes) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE), usable = (n_bytes / page + 1) * page;
    char *start = mmap(NULL, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED || mprotect(start + usable, page, PROT_NONE)) abort();
    memset(start, 0xA5, usable);
    return start + usable - n_bytes;
}

#define OFFER(stem, row_type, out_type, width)                                                    \
    if (strcmp(argv[1], #stem "_" #row_type) == 0) {                                              \
        for (size_t most = 0; !feof(stdin); most += most < 3 ? 1 : 2 * most) {                    \
            const size_t row_bytes = FOREST_N_FEATURES * sizeof(row_type);                        \
            row_type *rows = fenced(most * row_bytes);                                            \
            const size_t n_rows = fread(rows, row_bytes, most, stdin);                            \
            rows = memmove(rows + (most - n_rows) * FOREST_N_FEATURES, rows, n_rows * row_bytes); \
            out_type *out = fenced(n_rows * (width) * sizeof(out_type));                          \
            const int status = forest_##stem##_##row_type(rows, n_rows, out SCRATCH(n_rows));     \
            if (status != FOREST_SUCCESS) return status;                                          \
            fwrite(out, (width) * sizeof(out_type), n_rows, stdout);                              \
        }                                                                                         \
        return 0;                                                                                 \
    }

#ifdef DOUBLE_ONLY
#define OFFER_ALL(stem, out_type, width) OFFER(stem, double, out_type, width)
#else
#define OFFER_ALL(stem, out_type, width) OFFER(stem, float, out_type, width) OFFER(stem, double, out_type, width)
#endif

int main(int argc, char **argv) {
    if (argc != 2) abort();
    OFFER_ALL(raw_scores, forest_score, FOREST_N_RAW_SCORES)
    OFFER_ALL(outputs, forest_score, FOREST_N_OUTPUTS)
#ifdef FOREST_N_PROBABILITIES
    OFFER_ALL(probabilities, forest_score, FOREST_N_PROBABILITIES)
#endif
#ifdef FOREST_N_TARGETS
    OFFER_ALL(class_index, int64_t, FOREST_N_TARGETS)
#endif
    abort();
}

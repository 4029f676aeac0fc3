// A forest processing unit, written by quickwood: tree engines that share the trees of a model which is
// loaded at run time. Rows come in a column a beat, and scores go out one a beat.
#include "{{ name }}.h"

namespace {

const int ENGINES = {{ engines }};
const int NODES = {{ nodes_per_engine }}, ADDRESS_BITS = {{ address_bits }};
const int COLUMN_BITS = {{ column_bits }}, OUTPUT_BITS = {{ output_bits }};
const int INDEX_BITS = COLUMN_BITS > OUTPUT_BITS ? COLUMN_BITS : OUTPUT_BITS;
const int VALUE_BITS = WORD_BITS > SCORE_BITS ? WORD_BITS : SCORE_BITS;
const int RECORD_WORDS = 1 + ({{ entry_bits }} + 31) / 32;
const uint32_t SIGNATURE = {{ signature }}u;

typedef ap_uint<32 * RECORD_WORDS> record_t;
typedef ap_uint<ADDRESS_BITS> address_t;

// An engine runs from address 0 until a node points back there. A split goes right if column `index` is
// at least `value`. A leaf adds `value` to output `index` and goes left, to the next tree.
struct node {
    ap_uint<VALUE_BITS> value;
    address_t left, right;
    ap_uint<INDEX_BITS> index;
    bool missing_right, is_leaf;
};

struct shape {
    bool is_loaded;
    ap_uint<COLUMN_BITS> last_column;
    ap_uint<OUTPUT_BITS> last_output;
};

template <int BITS> ap_uint<BITS> take(record_t &record) {
    const ap_uint<BITS> field = record;
    record >>= BITS;
    return field;
}

// An image is the signature, then records: an address, a unit and an entry. The units are the engines, and
// then one for the model's shape.
void load(hls::stream<model_beat> &image, node nodes[ENGINES][NODES], shape &model) {
    model_beat beat = image.read();
    const bool is_ours = beat.data == SIGNATURE;
    record_t record = 0;
    model.is_loaded = false;
    for (int position = 0; !beat.last; position = position == RECORD_WORDS - 1 ? 0 : position + 1) {
        beat = image.read();
        record = record >> 32 | record_t(beat.data) << 32 * (RECORD_WORDS - 1);
        model.is_loaded = is_ours && position == RECORD_WORDS - 1;
        if (!model.is_loaded) continue;

        const unsigned address = take<16>(record), unit = take<16>(record);
        if (unit == ENGINES) {
            model.last_column = take<16>(record);
            model.last_output = take<16>(record);
        } else if (unit < ENGINES && address < NODES) {
            node entry;
            entry.value = take<VALUE_BITS>(record);
            entry.left = take<ADDRESS_BITS>(record);
            entry.right = take<ADDRESS_BITS>(record);
            entry.index = take<INDEX_BITS>(record);
            entry.missing_right = take<1>(record);
            entry.is_leaf = take<1>(record);
            nodes[unit][address] = entry;
        }
    }
}

void predict(hls::stream<row_beat> &rows, hls::stream<score_beat> &results, const node nodes[ENGINES][NODES],
             const shape &model) {
    word_t x[ENGINES][1 << COLUMN_BITS];
    score_t sums[ENGINES][1 << OUTPUT_BITS];
    address_t next[ENGINES];
#pragma HLS array_partition variable=x dim=1 complete
#pragma HLS array_partition variable=sums dim=1 complete
#pragma HLS array_partition variable=next complete

    bool is_last = false;
    for (unsigned column = 0; column <= model.last_column; column++) {
#pragma HLS pipeline II=1
        const row_beat beat = rows.read();
        is_last = beat.last;
        for (int engine = 0; engine < ENGINES; engine++) x[engine][column] = beat.data.lane[0];
    }
    for (unsigned output = 0; output <= model.last_output; output++) {
#pragma HLS pipeline II=1
        for (int engine = 0; engine < ENGINES; engine++) sums[engine][output] = 0;
    }

    for (bool is_first = true, any_busy = true; any_busy; is_first = false) {
#pragma HLS pipeline
        any_busy = false;
        for (int engine = 0; engine < ENGINES; engine++) {
            if (!is_first && next[engine] == 0) continue;
            const node now = nodes[engine][is_first ? 0 : next[engine].to_uint()];
            bool goes_right = false;
            if (now.is_leaf) {
                sums[engine][now.index] += now.value;
            } else {
                const word_t word = x[engine][now.index];
                goes_right = is_missing(word) ? now.missing_right : key_of(word) >= now.value;
            }
            next[engine] = goes_right ? now.right : now.left;
            any_busy |= next[engine] != 0;
        }
    }

    for (unsigned output = 0; output <= model.last_output; output++) {
#pragma HLS pipeline II=1
        score_t total = 0;
        for (int engine = 0; engine < ENGINES; engine++) total += sums[engine][output];
        score_beat result;
        result.data.lane[0] = total.to_int64();
        result.keep = result.strb = -1;
        result.last = is_last && output == model.last_output;
        results.write(result);
    }
}

}  // namespace

// Each call takes one image or one row.
void {{ name }}_axis(hls::stream<row_beat> &s_axis, hls::stream<score_beat> &m_axis,
        hls::stream<model_beat> &s_axis_model) {
#pragma HLS interface axis port=s_axis
#pragma HLS interface axis port=m_axis
#pragma HLS interface axis port=s_axis_model
#pragma HLS interface ap_ctrl_none port=return
    static node nodes[ENGINES][NODES];
    static shape model;
#pragma HLS array_partition variable=nodes dim=1 complete
#pragma HLS aggregate variable=nodes compact=bit

    if (!s_axis_model.empty()) load(s_axis_model, nodes, model);
    else if (model.is_loaded && !s_axis.empty()) predict(s_axis, m_axis, nodes, model);
}

// A decision forest, unrolled by quickwood. A raw score is score[k] * {{ scale }}.
#include "{{ name }}.h"

namespace {

inline bool at_least(word_t x, word_t limit) { return key_of(x) >= key_of(limit); }

// Conditions choose a code for each tree's leaf (tN_code). Tables turn codes into shares of an output
// (yK_tN). Those are unsigned and their sums wrap, which the bias in one of the tables allows for.
{{ tables }}

}  // namespace

void {{ name }}_core(const word_t x[WORDS_A_BEAT], score_t score[SCORES_A_BEAT]) {
#pragma HLS pipeline II=1
#pragma HLS array_partition variable=x complete
#pragma HLS array_partition variable=score complete
{{ body }}
}

// A row a beat in, and its scores a beat out.
void {{ name }}_axis(hls::stream<row_beat> &s_axis, hls::stream<score_beat> &m_axis) {
#pragma HLS interface axis port=s_axis
#pragma HLS interface axis port=m_axis
#pragma HLS interface ap_ctrl_none port=return
#pragma HLS pipeline II=1 style=flp
    const row_beat row = s_axis.read();
    word_t x[WORDS_A_BEAT];
    for (int column = 0; column < WORDS_A_BEAT; column++) x[column] = row.data.lane[column];

    score_t score[SCORES_A_BEAT];
    {{ name }}_core(x, score);

    score_beat result;
    for (int k = 0; k < SCORES_A_BEAT; k++) result.data.lane[k] = score[k].to_int64();
    result.keep = result.strb = -1;
    result.last = row.last;
    m_axis.write(result);
}

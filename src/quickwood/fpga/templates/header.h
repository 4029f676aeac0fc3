// The types and the top level of a decision forest, written by quickwood.
#pragma once

#include <ap_int.h>
#include <hls_stream.h>
#include <stdint.h>

#if __has_include(<ap_axi_sdata.h>)
#include <ap_axi_sdata.h>
#endif

namespace {{ name }}_types {

const int KIND = {{ kind }};  // Of an input. 0: float32; 1: signed; 2: signed, or missing; 3: unsigned
const int WORD_BITS = {{ word_bits }};
const int SCORE_BITS = {{ score_bits }};
const int WORDS_A_BEAT = {{ words_a_beat }};
const int SCORES_A_BEAT = {{ scores_a_beat }};

typedef ap_uint<WORD_BITS> word_t;  // An input's bits
typedef ap_int<SCORE_BITS> score_t;

struct words { uint{{ word_lane }}_t lane[WORDS_A_BEAT]; };
struct scores { int{{ score_lane }}_t lane[SCORES_A_BEAT]; };

#if __has_include(<ap_axi_sdata.h>)
template <class T> using beat = hls::axis<T, 0, 0, 0>;
#else  // AMD's open headers, which serve for C simulation, lack that type.
template <class T> struct beat { T data; int keep, strb; ap_uint<1> last; };
#endif

typedef beat<words> row_beat;
typedef beat<scores> score_beat;
typedef beat<uint32_t> model_beat;

inline bool is_missing(word_t x) {
    const uint32_t bits = x;
    return KIND == 0 ? (bits & 0x7fffffff) > 0x7f800000 : KIND == 2 && bits == 1u << (WORD_BITS - 1);
}

// Returns an unsigned number that sorts as the value does.
inline word_t key_of(word_t x) {
    const uint32_t bits = x, sign = 1u << (WORD_BITS - 1);
    return KIND == 3 ? bits : KIND == 0 && (bits & sign) ? ~bits : bits ^ sign;
}

}  // namespace {{ name }}_types

using namespace {{ name }}_types;

{% if not is_loaded %}
void {{ name }}_core(const word_t x[WORDS_A_BEAT], score_t score[SCORES_A_BEAT]);
{% endif %}
void {{ name }}_axis(hls::stream<row_beat> &s_axis, hls::stream<score_beat> &m_axis
    {{- ", hls::stream<model_beat> &s_axis_model" if is_loaded }});

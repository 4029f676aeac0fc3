// A decision forest, unrolled by quickwood. It takes a row on every enabled clock, and gives its scores
// {{ latency }} enabled clocks later. A raw score is score_N * {{ scale }}.
module {{ name }}_core (
    input  wire clk,
    input  wire rst,     // Synchronous. It drops the rows in flight.
    input  wire enable,  // Low stalls every stage. Tie it high if nothing stalls.
    input  wire in_valid,
{{ ports }}
    output wire out_valid
);
    localparam KIND = {{ kind }};  // Of an input. 0: float32; 1: signed; 2: signed, or missing; 3: unsigned
    localparam BITS = {{ word_bits }};
    localparam LATENCY = {{ latency }};
    localparam [BITS-1:0] SIGN = 1'b1 << (BITS - 1);

    // x >= limit, as a tree of gates. Against a constant, that takes far fewer LUTs than a carry chain.
    function at_least(input [BITS-1:0] x, input [BITS-1:0] limit);
        reg [BITS-1:0] flip, above, not_below;
        integer span;
        begin
            // With these bits flipped, the two compare as unsigned numbers.
            flip = KIND == 3 ? 0 : KIND == 0 && limit[BITS-1] ? ~0 : SIGN;
            above = (x ^ flip) & ~(limit ^ flip);
            not_below = (x ^ flip) | ~(limit ^ flip);
            // Each round doubles the run of bits, from each position down, that the two vectors speak for.
            for (span = 1; span < BITS; span = 2 * span)
                {above, not_below} = {
                    above | not_below & (above << span), above | not_below & ~(~not_below << span)
                };
            at_least = not_below[BITS-1];
        end
    endfunction

    function is_missing(input [BITS-1:0] x);
        reg [31:0] float;
        begin
            float = x;
            is_missing = KIND == 0 ? &float[30:23] && |float[22:0] : x == SIGN;
        end
    endfunction

    reg [LATENCY-1:0] valid;
    always @(posedge clk)
        if (rst) valid <= 0;
        else if (enable) valid <= {valid, in_valid};
    assign out_valid = valid[LATENCY-1];

    // Conditions choose a code for each tree's leaf (tN_code). Tables turn codes into shares of an output
    // (yK_tN). Those are unsigned and their sums wrap, which the bias in one of the tables allows for.

{{ body }}
endmodule

// {{ name }}_core on AXI4-Stream: a row a beat in, and its scores a beat out.
module {{ name }}_axis (
{% include "ports.v" %}
);
    localparam LATENCY = {{ latency }};

    wire enable, out_valid;
    wire [{{ scores_a_beat }}*{{ score_bits }}-1:0] scores;
    assign s_axis_tready = enable;

    {{ name }}_core core (
        .clk(aclk), .rst(!aresetn), .enable(enable), .in_valid(s_axis_tvalid),
{{ wiring }}
        .out_valid(out_valid)
    );

    reg [LATENCY-1:0] last;
    always @(posedge aclk) if (enable) last <= {last, s_axis_tlast};

    quickwood_output #(.SCORES({{ scores_a_beat }}), .BITS({{ score_bits }}), .LANE({{ score_lane }})) results (
        .clk(aclk), .rst(!aresetn), .scores(scores), .last(last[LATENCY-1]), .valid(out_valid), .ready(enable),
        .tdata(m_axis_tdata), .tlast(m_axis_tlast), .tvalid(m_axis_tvalid), .tready(m_axis_tready)
    );
endmodule

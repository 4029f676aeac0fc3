// A forest split across devices, written by quickwood. Every device gets every row and the whole image, and
// their partial sums are added. Each stream to or from a device may pass over a link of any latency.
module {{ name }}_axis (
{% include "ports.v" %}
);
    localparam DEVICES = {{ tops | length }};

    wire rst = !aresetn;
    wire [DEVICES-1:0] row_valid, row_ready, model_valid, model_ready, loaded, part_valid, part_last;
    wire [DEVICES*{{ out_bits }}-1:0] parts;
    wire part_ready;
    assign model_loaded = &loaded;

    quickwood_fork #(.N(DEVICES)) rows (
        .clk(aclk), .rst(rst),
        .s_tvalid(s_axis_tvalid), .s_tready(s_axis_tready), .m_tvalid(row_valid), .m_tready(row_ready)
    );
    quickwood_fork #(.N(DEVICES)) image (
        .clk(aclk), .rst(rst),
        .s_tvalid(s_axis_model_tvalid), .s_tready(s_axis_model_tready), .m_tvalid(model_valid), .m_tready(model_ready)
    );
{% for top in tops %}
{% set n = loop.index0 %}

    {{ top }} device{{ n }} (
        .aclk(aclk), .aresetn(aresetn), .model_loaded(loaded[{{ n }}]),
        .s_axis_tdata(s_axis_tdata), .s_axis_tlast(s_axis_tlast),
        .s_axis_tvalid(row_valid[{{ n }}]), .s_axis_tready(row_ready[{{ n }}]),
        .s_axis_model_tdata(s_axis_model_tdata), .s_axis_model_tlast(s_axis_model_tlast),
        .s_axis_model_tvalid(model_valid[{{ n }}]), .s_axis_model_tready(model_ready[{{ n }}]),
        .m_axis_tdata(parts[{{ n }}*{{ out_bits }} +: {{ out_bits }}]), .m_axis_tlast(part_last[{{ n }}]),
        .m_axis_tvalid(part_valid[{{ n }}]), .m_axis_tready(part_ready)
    );
{% endfor %}

    quickwood_combine #(.N(DEVICES), .SCORES({{ scores_a_beat }}), .BITS({{ score_bits }}), .LANE({{ score_lane }})) sums (
        .clk(aclk), .rst(rst), .s_tdata(parts), .s_tlast(part_last), .s_tvalid(part_valid), .s_tready(part_ready),
        .m_tdata(m_axis_tdata), .m_tlast(m_axis_tlast), .m_tvalid(m_axis_tvalid), .m_tready(m_axis_tready)
    );
endmodule

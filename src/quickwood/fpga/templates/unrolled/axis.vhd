-- {{ name }}_core on AXI4-Stream: a row a beat in, and its scores a beat out.
library ieee;
use ieee.std_logic_1164.all;
use ieee.numeric_std.all;

entity {{ name }}_axis is
    port (
        aclk, aresetn : in std_logic;

        s_axis_tdata : in std_logic_vector({{ in_bits }} - 1 downto 0);
        s_axis_tlast, s_axis_tvalid : in std_logic;
        s_axis_tready : out std_logic;

        m_axis_tdata : out std_logic_vector({{ out_bits }} - 1 downto 0);
        m_axis_tlast, m_axis_tvalid : out std_logic;
        m_axis_tready : in std_logic
    );
end entity;

architecture rtl of {{ name }}_axis is
    constant LATENCY : positive := {{ latency }};
    constant LANE : positive := {{ score_lane }};
    type score_array is array (0 to {{ scores_a_beat }} - 1) of signed({{ score_bits }} - 1 downto 0);

    -- The beat that leaves the core as the stream stalls is held, so that `enable` can be a register.
    signal scores, held, offered : score_array;
    signal last : std_logic_vector(1 to LATENCY);
    signal rst, enable, out_valid, held_last : std_logic;
begin
    rst <= not aresetn;

    core : entity work.{{ name }}_core
        port map (
            clk => aclk, rst => rst, enable => enable, in_valid => s_axis_tvalid,
{{ wiring }}
            out_valid => out_valid
        );

    process (aclk) begin
        if rising_edge(aclk) then
            if enable = '1' then
                last <= s_axis_tlast & last(1 to LATENCY - 1);
                held <= scores;
                held_last <= last(LATENCY);
            end if;
            enable <= rst or m_axis_tready or not m_axis_tvalid;
        end if;
    end process;

    s_axis_tready <= enable;
    m_axis_tvalid <= out_valid or not enable;
    m_axis_tlast <= last(LATENCY) when enable = '1' else held_last;
    offered <= scores when enable = '1' else held;

    lanes : for k in score_array'range generate
        m_axis_tdata((k + 1) * LANE - 1 downto k * LANE) <= std_logic_vector(resize(offered(k), LANE));
    end generate;
end architecture;

-- A decision forest, unrolled by quickwood. It takes a row on every enabled clock, and gives its scores
-- {{ latency }} enabled clocks later. A raw score is score_N * {{ scale }}.
library ieee;
use ieee.std_logic_1164.all;
use ieee.numeric_std.all;

entity {{ name }}_core is
    port (
        clk : in std_logic;
        rst : in std_logic;  -- Synchronous. It drops the rows in flight.
        enable : in std_logic := '1';  -- Low stalls every stage.
        in_valid : in std_logic;
{{ ports }}
        out_valid : out std_logic
    );
end entity;

architecture rtl of {{ name }}_core is
    constant KIND : natural := {{ kind }};  -- Of an input. 0: float32; 1: signed; 2: signed, or missing; 3: unsigned
    constant BITS : positive := {{ word_bits }};
    constant LATENCY : positive := {{ latency }};
    subtype word is std_logic_vector(BITS - 1 downto 0);
    constant SIGN : word := (BITS - 1 => '1', others => '0');
    type table is array (natural range <>) of unsigned;

    -- x >= limit, as a tree of gates. Against a constant, that takes far fewer LUTs than a carry chain.
    function at_least(x, limit : word) return std_logic is
        variable flip : word := SIGN;  -- With these bits flipped, the two compare as unsigned numbers.
        variable above, not_below, wider : word;
    begin
        if KIND = 3 then
            flip := (others => '0');
        elsif KIND = 0 and limit(BITS - 1) = '1' then
            flip := (others => '1');
        end if;
        above := (x xor flip) and not (limit xor flip);
        not_below := (x xor flip) or not (limit xor flip);
        -- Each round doubles the run of bits, from each position down, that the two vectors speak for.
        for round in 0 to 4 loop
            wider := above or (not_below and (above sll 2**round));
            not_below := above or (not_below and not ((not not_below) sll 2**round));
            above := wider;
        end loop;
        return not_below(BITS - 1);
    end function;

    function is_missing(x : word) return std_logic is
        constant float : unsigned(31 downto 0) := resize(unsigned(x), 32);
    begin
        if KIND = 0 then
            return (and float(30 downto 23)) and (or float(22 downto 0));
        end if;
        return nor (x xor SIGN);
    end function;

    function pick(condition : std_logic; if_true, if_false : unsigned) return unsigned is
        variable chosen : unsigned(if_false'length - 1 downto 0) := if_false;
    begin
        if condition = '1' then
            chosen := if_true;
        end if;
        return chosen;
    end function;

    signal valid : std_logic_vector(1 to LATENCY);

    -- Conditions choose a code for each tree's leaf (tN_code). Tables turn codes into shares of an output
    -- (yK_tN). Those are unsigned and their sums wrap, which the bias in one of the tables allows for.
{{ declared }}
begin
    rows_in_flight : process (clk) begin
        if rising_edge(clk) then
            if rst = '1' then
                valid <= (others => '0');
            elsif enable = '1' then
                valid <= in_valid & valid(1 to LATENCY - 1);
            end if;
        end if;
    end process;
    out_valid <= valid(LATENCY);

{{ body }}
end architecture;

-- Plays stimulus.txt into {{ name }}_axis, logs each transfer in results.txt, and checks the scores against
-- expected.txt. The README gives the three formats.
library ieee;
use ieee.std_logic_1164.all;
use ieee.numeric_std.all;
use ieee.math_real.uniform;
use std.textio.all;

entity {{ name }}_tb is
    generic (STALLS : natural := 1);  -- Whether both ends of the streams pause at random.
end entity;

architecture bench of {{ name }}_tb is
    constant PATIENCE : positive := 200000;  -- Clocks with no transfer, after which the design is held to be stuck.

    signal aclk, aresetn, s_last, s_valid, m_ready : std_logic := '0';
    signal s_ready, m_last, m_valid : std_logic;
    signal s_data : std_logic_vector({{ in_bits }} - 1 downto 0) := (others => '0');
    signal m_data : std_logic_vector({{ out_bits }} - 1 downto 0);
    signal cycle, n_received : natural := 0;
    signal played : boolean := false;
begin
    aclk <= not aclk after 5 ns;

    dut : entity work.{{ name }}_axis
        port map (
            aclk => aclk, aresetn => aresetn,
            s_axis_tdata => s_data, s_axis_tlast => s_last, s_axis_tvalid => s_valid, s_axis_tready => s_ready,
            m_axis_tdata => m_data, m_axis_tlast => m_last, m_axis_tvalid => m_valid, m_axis_tready => m_ready
        );

    play : process
        file stimulus : text open read_mode is "stimulus.txt";
        variable entry : line;
        variable command : character;
        variable data : std_logic_vector(s_data'range);
        variable n_beats : unsigned(31 downto 0);
        variable seed, other_seed : positive := 1;
        variable chance : real;
    begin
        wait until rising_edge(aclk) and cycle = 1;
        aresetn <= '1';
        while not endfile(stimulus) loop
            readline(stimulus, entry);
            read(entry, command);
            if command = 'w' then
                hread(entry, n_beats);
                while n_received < n_beats loop
                    wait until rising_edge(aclk);
                end loop;
            elsif command = 'r' then
                aresetn <= '0';
                wait until rising_edge(aclk);
                aresetn <= '1';
            else
                loop
                    uniform(seed, other_seed, chance);
                    exit when STALLS = 0 or chance > 0.25;
                    wait until rising_edge(aclk);
                end loop;
                hread(entry, data);
                s_data <= data;
                s_last <= '1' when command = 'l' else '0';
                s_valid <= '1';
                wait until rising_edge(aclk) and s_ready = '1';
                s_valid <= '0';
            end if;
        end loop;
        played <= true after 1 us;  -- For any beat too many.
        wait;
    end process;

    watch : process (aclk)
        file expected : text open read_mode is "expected.txt";
        file results : text open write_mode is "results.txt";
        variable entry : line;
        variable mark, wanted_mark : character;
        variable wanted : std_logic_vector(m_data'range);
        variable stalled_beat : std_logic_vector(m_data'length downto 0);
        variable was_stalled : boolean := false;
        variable last_transfer, n_wrong : natural := 0;
        variable seed, other_seed : positive := 2;
        variable chance : real;

        procedure conclude(verdict : string) is
        begin
            write(output, verdict & LF);
            file_close(results);
            std.env.finish;
        end procedure;

        procedure fail(reason : string) is
        begin
            write(results, "error " & reason & LF);
            conclude("FAIL: " & reason & ", at clock " & to_string(cycle));
        end procedure;
    begin
        if rising_edge(aclk) then
            cycle <= cycle + 1;
            -- Mostly ready, then mostly not, so that the design both drains and fills.
            uniform(seed, other_seed, chance);
            m_ready <= '1' when STALLS = 0 or (chance < 0.25) = (cycle mod 64 >= 32) else '0';
            if was_stalled and (m_valid /= '1' or m_last & m_data /= stalled_beat) then
                fail("a stalled beat changed");
            elsif cycle - last_transfer > PATIENCE then
                fail("the design is stuck");
            end if;
            was_stalled := aresetn = '1' and m_valid = '1' and m_ready = '0';
            stalled_beat := m_last & m_data;

            if aresetn = '0' then
                n_received <= 0;
                write(results, "reset " & to_string(cycle) & LF);
            elsif is_x(s_ready) or is_x(m_valid) then
                fail("a handshake is unknown");
            else
                if s_valid and s_ready then
                    last_transfer := cycle;
                    write(results, "in " & to_string(cycle) & LF);
                end if;
                if m_valid and m_ready then
                    last_transfer := cycle;
                    n_received <= n_received + 1;
                    mark := 'l' when m_last else 'd';
                    write(results, "out " & to_string(cycle) & ' ' & mark & ' ' & to_hstring(m_data) & LF);
                    wanted_mark := '-';
                    if not endfile(expected) then
                        readline(expected, entry);
                        read(entry, wanted_mark);
                        hread(entry, wanted);
                    end if;
                    n_wrong := n_wrong + boolean'pos(mark /= wanted_mark or m_data /= wanted);
                end if;
            end if;

            if played then
                n_wrong := n_wrong + boolean'pos(not endfile(expected));
                if n_wrong = 0 then
                    conclude("PASS: " & to_string(n_received) & " beats, 0 wrong");
                else
                    conclude("FAIL: " & to_string(n_received) & " beats, " & to_string(n_wrong) & " wrong");
                end if;
            end if;
        end if;
    end process;
end architecture;

"""Small designs through Yosys and nextpnr."""

import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

from quickwood import fpga
from quickwood.errors import OptionError
from quickwood.fpga import tools
from tests.fpga.designs import trained

pytestmark = pytest.mark.extended


def full_tree(depth):
    X = np.arange(2.0**depth)[:, None]
    return DecisionTreeRegressor().fit(X, X[:, 0]), X


def test_an_unrolled_design_is_only_logic_and_has_a_clock():
    design = fpga.build(*trained("xgboost-wine"), input_bits=8, score_error=0.1)
    size = design.synthesize("ecp5")
    comparators = design.report["hardware"]["comparators"]
    assert comparators <= size.flip_flops < size.luts + 100 < 30 * comparators
    assert (size.family, size.block_rams, size.dsps) == ("ecp5", 0, 0)
    assert 50 < size.clock_mhz < 1000


def test_a_level_of_the_pipeline_takes_block_ram_from_32_nodes():
    size = fpga.build(*full_tree(5), "pipeline", input_bits=8).synthesize("xilinx")
    assert (size.block_rams, size.dsps, size.clock_mhz) == (1, 0, None)  # Only the leaves are that many.
    assert min(size.luts, size.flip_flops) > 0


def test_each_engine_keeps_its_nodes_in_block_ram():
    options = {"input_bits": 8, "engines": 2, "nodes_per_engine": 512}
    size = fpga.build(*trained("xgboost-wine"), "engines", **options).synthesize("xilinx")
    assert size.block_rams in (2, 4)
    assert size.dsps == 0


@pytest.mark.parametrize(
    ("name", "architecture", "options"),
    [
        ("xgboost-people", "unrolled", {}),
        ("forest-wine", "engines", {}),
        ("forest-wine", "pipeline", {"clumps": 2, "devices": 2}),
        ("linear-cancer", "pipeline", {}),
    ],
)
def test_yosys_reads_every_module_of_a_design(name, architecture, options, tmp_path):
    sources = fpga.build(*trained(name), architecture, **options)._hardware.sources("verilog")
    for file, text in sources.items():
        (tmp_path / file).write_text(text)
    steps = f"read_verilog -defer {' '.join(sources)}; hierarchy -check -top forest_axis; proc; check -assert"
    tools.run("yosys", ["-q", "-p", f"{steps}; tee -o size.txt stat"], tmp_path)
    assert "$dff" in (tmp_path / "size.txt").read_text()


def test_an_unknown_family_is_refused():
    with pytest.raises(OptionError, match="family= must be 'xilinx' or 'ecp5', not 'intel'"):
        fpga.build(*full_tree(1)).synthesize("intel")

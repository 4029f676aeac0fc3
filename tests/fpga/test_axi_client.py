"""A written folder under someone else's AXI-Stream client, with packets made as its README says."""

import json

import numpy as np
import pytest
from cocotb_tools.runner import get_runner

from quickwood import fpga
from tests.fpga.designs import CLOCKED, SIMULATORS, on_each, trained
from tests.system_tools import require_tool

pytestmark = pytest.mark.extended


@on_each(CLOCKED)
def test_float32_rows_in_and_integer_scores_out(architecture, language, tmp_path, monkeypatch, request):
    require_tool(SIMULATORS[language])
    source, X = trained("xgboost-wine")
    design, rows = fpga.build(source, X, architecture), X[::6]
    design.write(tmp_path, language)
    (tmp_path / "rows.bin").write_bytes(rows.astype("<f4").tobytes())

    monkeypatch.syspath_prepend(request.config.rootpath)
    standard = ["--std=08"] * (language == "vhdl")
    runner = get_runner("ghdl" if language == "vhdl" else "icarus")
    common = {"hdl_toplevel": "forest_axis", "build_dir": tmp_path / "build", "timescale": ("1ns", "1ns")}
    runner.build(sources=sorted((tmp_path / "rtl").iterdir(), reverse=True), build_args=standard, **common)
    runner.test(
        "tests.fpga.axi_client", test_args=standard, extra_env={"DESIGN_FOLDER": str(tmp_path)}, **common
    )

    packet, report = (
        (tmp_path / "scores.bin").read_bytes(),
        json.loads((tmp_path / "quickwood.json").read_text()),
    )
    scores = np.frombuffer(packet, f"<i{len(packet) // (3 * len(rows))}").reshape(-1, 3)
    raw = scores / 2 ** report["score_fraction_bits"]
    assert (raw == design.predict_raw(rows)).all()
    assert np.abs(raw - source.predict(rows, output_margin=True)).max() <= design.error_bound

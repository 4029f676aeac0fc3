"""`--device`, on the host device."""

import json
import sys

import pytest

from quickwood import fpga
from quickwood.cuda.cupy_device import open_gpu


@pytest.fixture
def gpu(host_device, files, monkeypatch):
    monkeypatch.chdir(files)
    return host_device


def test_predict_writes_what_the_cpu_writes(run, gpu):
    on_cpu = run("predict", "people.json", "people.csv")
    assert (on_cpu.status, gpu.launches) == (0, [])
    assert run("predict", "people.json", "people.csv", "--device", "cuda").out == on_cpu.out
    assert gpu.launches


def test_check_compares_the_gpu_and_no_cpu_engine(run, gpu):
    report = json.loads(run("check", "people.json", "people.csv", "--device", "cuda", "--json").out)
    assert report["agrees"]
    assert {result["engine"] for result in report["results"]} == {"cuda"}
    assert gpu.launches


def test_bench_says_where_it_ran(run, gpu):
    assert "on cuda" in run("bench", "people.json", "--device", "cuda", "--rows", 2, "--seconds", 0).out
    assert gpu.launches


def test_bench_compares_devices_by_rate_power_and_price(run, gpu):
    costs = "--watts", "gpu=250", "--watts", "FPGA=10", "--dollars", "cpu=400", "--clock-mhz", 150
    report = json.loads(run("bench", "people.json", "--rows", 9, "--seconds", 0, *costs, "--json").out)
    cpu, card, board = report["devices"]
    assert gpu.launches
    assert [it["rows_a_second"]["basis"] for it in report["devices"]] == ["measured", "measured", "estimated"]
    assert cpu["per_dollar"] == {"value": cpu["rows_a_second"]["value"] / 400, "basis": "estimated"}
    assert (cpu["per_watt"], card["per_watt"]["value"]) == (None, card["rows_a_second"]["value"] / 250)
    assert (board["rows_a_second"]["value"], board["per_watt"]["value"]) == (150e6, 15e6)


def test_bench_compares_without_a_gpu(run, files, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    open_gpu.cache_clear()
    command = "bench", files / "people.json", "--rows", 9, "--seconds", 0, "--compare"
    text = run(*command, "--architecture", "engines").out
    cycles = fpga.build(files / "people.json", None, "engines").report["cycles_a_row"]
    assert "GPU: not run: " in text
    assert f"{200e6 / cycles:,.0f} (estimated)" in text
    for bad in (
        ["--watts", "tpu=3"],
        ["--dollars", "cpu=0"],
        ["--clock-mhz", "nan"],
        ["--architecture", "x"],
    ):
        assert bad[0] in run(*command, *bad).refusal


def test_inspect_shows_the_gpus_plan(run, gpu):
    assert f"GPU: {gpu.limits.name}" in run("inspect", "people.json", "--device", "cuda").out


def test_a_device_that_cannot_be_used_is_one_line(run, files, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    open_gpu.cache_clear()
    assert "--device cuda needs CuPy" in run("inspect", files / "people.json", "--device", "cuda").refusal
    assert "'tpu'" in run("inspect", files / "people.json", "--device", "tpu").refusal


@pytest.mark.parametrize("option", ["--device=gpu", "--engine=fast", "--rounds=0", "--threads=0"])
def test_a_wrong_option_is_named_and_exits_with_2(run, files, option):
    result = run("inspect", files / "people.json", option)
    assert option.partition("=")[0] in result.refusal
    assert result.status == 2

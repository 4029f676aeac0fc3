"""`Model.export` writes what the command does. What the files compute is tested in `tests/export`."""

import pytest

import quickwood as qw
from quickwood.cli.app import main
from tests.tables.trained import on_numbers


@pytest.mark.extended
@pytest.mark.parametrize(("to", "names"), [("c", ["credit.c"]), ("object", ["credit.h", "credit.o"])])
def test_the_files_are_the_commands(tmp_path, to, names):
    model = on_numbers("xgboost")[1]
    report = model.export(str(tmp_path / "python"), to, name="credit")
    assert report.files == [tmp_path / "python" / name for name in names]
    assert "credit_outputs_float" in str(report)
    model.save(tmp_path / "model.qwf")
    assert (
        main(["export", str(tmp_path / "model.qwf"), "--to", to, "--name", "credit", "-o", str(tmp_path)])
        == 0
    )
    assert [path.read_bytes() for path in report.files] == [(tmp_path / name).read_bytes() for name in names]


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"to": "verilog"}, "to"),
        ({"to": "c", "isa": "avx2"}, "isa"),
        ({"to": "c", "name": "int"}, "name"),
        ({"to": "object", "target": "vax"}, "target"),
    ],
    ids=str,
)
def test_a_bad_option_is_named_and_nothing_is_written(tmp_path, options, named):
    with pytest.raises(qw.OptionError) as raised:
        on_numbers("xgboost")[1].export(tmp_path, **options)
    assert (raised.value.option, list(tmp_path.iterdir())) == (named, [])

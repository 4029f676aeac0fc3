"""A message keeps its options as data, which Python spells as keywords and a command as flags."""

import ast
import pickle
from pathlib import Path

import pytest
import typer.main

import quickwood as qw
from quickwood.cli.app import app
from quickwood.errors import CATEGORY_LISTS, NotANumberError, at_row, option, with_flags
from quickwood.tables.files.batch import placing_errors
from tests.tables.trained import on_numbers

# No command reaches a message that mentions one of these. `quickwood train` renames `n_estimators`.
PYTHON_ONLY = {
    "pyfunc_predict_fn",
    *("quantiles", "weighted_leaves", "aggregate_leaves_first"),
    *("base_margin", "k", "groups", "family", "timeout", "model", "columns", "parts", "jvm"),
    *("n_estimators", "n_jobs", "bootstrap", "warm_start", "oob_score", "learning_rate"),
    *("categorical_features", "class_weight", "sample_weight"),
}


@pytest.mark.parametrize(
    ("mention", "in_python", "in_command"),
    [
        (option("memory_limit"), "memory_limit=", "--memory-limit"),
        (option("device", "cuda:1"), "device='cuda:1'", "--device cuda:1"),
        (option("rounds", 7), "rounds=7", "--rounds 7"),
        (option("trust_pickle", True), "trust_pickle=True", "--trust-pickle"),
        (option("header", False), "header=False", "--no-header"),
        (option("decimal", ","), "decimal=','", "--decimal ','"),
        (option("drop", "it's; rm"), 'drop="it\'s; rm"', """--drop 'it'"'"'s; rm'"""),
        (option("output"), "output=", "--for"),
        (CATEGORY_LISTS, "categories={column: list}", "--categories FILE.json"),
    ],
    ids=str,
)
def test_an_option_has_both_spellings_and_survives_a_pickle(mention, in_python, in_command):
    error = pickle.loads(pickle.dumps(qw.OptionError("pass " + mention + " here")))
    assert (str(error), with_flags(error.message)) == (f"pass {in_python} here", f"pass {in_command} here")
    assert error.option == in_python.partition("=")[0]


def test_users_text_that_looks_like_an_option_is_left_alone():
    error = qw.InputError("column device='cpu' holds --header")
    assert (with_flags(error.message), error.option) == (str(error), None)


def test_a_row_and_a_column_survive_a_pickle_and_the_row_becomes_a_line():
    error = pickle.loads(pickle.dumps(NotANumberError(at_row(1) + " is text", "column 'age'")))
    assert str(error) == "row 1 is text"
    with pytest.raises(NotANumberError, match=r"^line 9 is text$") as raised, placing_errors([4, 9], "line"):
        raise error
    assert raised.value.column == "column 'age'"


@pytest.mark.parametrize("message", ["row 1 is text", "in the background: " + at_row(1)], ids=str)
def test_only_a_row_that_begins_a_message_becomes_a_line(message):
    with pytest.raises(qw.InputError, match=f"^{message!s}$"), placing_errors([4, 9], "line"):
        raise qw.InputError(message)


def test_a_refusal_names_its_option():
    with pytest.raises(qw.OptionError, match="threads= must be") as raised:
        qw.compile("model.json", threads=0)
    assert raised.value.option == "threads"


def test_every_option_that_a_message_mentions_is_a_flag_or_only_for_python():
    commands = typer.main.get_command(app).commands.values()
    flags = {flag for command in commands for parameter in command.params for flag in parameter.opts}
    mentioned = {
        node.args[0].value
        for path in Path(qw.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "option"
        if isinstance(node.args[0], ast.Constant)
    }
    assert {name for name in mentioned if with_flags(option(name)) not in flags} == PYTHON_ONLY


def test_damage_is_given_the_way_out_of_its_kind_of_file_and_other_refusals_keep_their_own(tmp_path):
    source = on_numbers("lightgbm")[0]
    text, path = source.booster_.model_to_string(), tmp_path / "model"
    qw.compile(source).save(path)
    cases = {
        path.read_bytes()[:-1]: "copy it again, or compile its source again",
        text[: len(text) // 2].encode(): "copy it again, or save it again from its library",
        text.replace("objective=", "objective=new_").encode(): "upgrade quickwood, or train with another",
    }
    for content, way_out in cases.items():
        path.write_bytes(content)
        with pytest.raises(qw.ModelError) as raised:
            qw.compile(path)
        assert str(raised.value).partition("; ")[2] == way_out


def test_python_is_not_sent_to_an_option_that_the_function_lacks(tmp_path):
    (path := tmp_path / "rows.csv").write_bytes("größe,b,c,d,e\n1,2,3,4,5\n".encode("cp1252"))
    with pytest.raises(
        qw.InputError, match=r"encoding=.*pass the rows as a frame, such as quickwood.read_table"
    ) as raised:
        qw.check(on_numbers("lightgbm")[0], path)
    assert with_flags(raised.value.message).endswith("pass --encoding, such as cp1252 or utf-16")

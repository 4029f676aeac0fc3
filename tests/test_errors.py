"""A message keeps its options as data, which Python spells as keywords and a command as flags."""

import pickle

import pytest

import quickwood as qw
from quickwood.cli.terminal import with_flags
from quickwood.errors import CATEGORY_LISTS, option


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


def test_a_refusal_names_its_option():
    with pytest.raises(qw.OptionError, match="threads= must be") as raised:
        qw.compile("model.json", threads=0)
    assert raised.value.option == "threads"

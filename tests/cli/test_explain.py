import json
import pickle
from functools import partial
from html.parser import HTMLParser
from itertools import chain
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestClassifier

import quickwood as qw
from tests.explain.trained import one_hot
from tests.model.pipeline.fitted import fitted, table
from tests.model.pipeline.random_pipelines import TRAINING
from tests.tables.trained import NAMES, numbers, on_people, people

FRAME = people(50, seed=7)
ODD_NAMES = ["<script>alert(1)</script>", "a & $b_$", '"><img src=x>', "=1+1", "\x1b[31m"]
ODD_CLASSES = np.array(["<b>bold</b>", "</svg>", "$x^$"])


@pytest.fixture
def explain(run, files):
    return lambda *options: run("explain", files / "people.txt", files / "people.csv", *options)


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    """A classifier whose names mean something to pages, plots, spreadsheets and terminals."""
    folder, frame = tmp_path_factory.mktemp("odd"), pd.DataFrame(numbers(60), columns=ODD_NAMES)
    labels = ODD_CLASSES[(frame.sum(axis=1) % 3).astype(int)]
    qw.compile(RandomForestClassifier(3, max_depth=4, random_state=0).fit(frame, labels)).save(
        folder / "m.qwf"
    )
    frame.to_csv(folder / "rows.csv", index=False)
    return folder / "m.qwf", folder / "rows.csv"


def expected(**options):
    return on_people("lightgbm")[1].explain(FRAME, **options)


def test_each_row_has_a_line_of_reasons(explain):
    lines, (first, second) = explain("--top", 2, "--keep", "zone").out.splitlines(), expected().top(2)[49]
    assert len(lines) == 50
    assert lines[49].startswith(f"row 50, zone {FRAME['zone'][49]}: raw ")
    assert lines[49].endswith(f": {first[0]} {first[1]:+.3g}, {second[0]} {second[1]:+.3g}")


def test_one_row_as_json(explain):
    (row,) = json.loads(explain("--row", 7, "--json").out)
    assert (row["row"], [tuple(reason.values()) for reason in row["reasons"]]) == (7, expected().top()[6])
    assert row["raw"] == on_people("lightgbm")[0].predict(FRAME)[6]


def test_all_values_go_to_a_file(explain, files, tmp_path):
    assert (
        explain("-o", tmp_path / "v.parquet", "--keep", "age", "--background", files / "people.csv").out == ""
    )
    written, found = pd.read_parquet(tmp_path / "v.parquet"), expected(background=FRAME)
    assert list(written) == ["age", "base_value", *(f"shap_{name}" for name in found.feature_names)]
    assert_array_equal(written.iloc[:, 1:], np.column_stack([found.base_values, found.values]))
    pairs = explain("-o", "-", "--interactions").table
    assert_array_equal(pairs["shap_age:zone"], expected(interactions=True).values[:, 0, NAMES.index("zone")])


def test_the_top_reasons_go_to_a_file(explain, run, odd):
    written = explain("--top", 2, "--keep", "age", "-o", "-").table
    assert list(written) == ["age", "base_value", "reason_1", "shap_1", "reason_2", "shap_2"]
    assert written.iloc[:, 2:].to_numpy().tolist() == [
        [*first, *second] for first, second in expected().top(2)
    ]
    written = run("explain", *odd, "--top", 9, "-o", "-").table
    assert written["for"].tolist() == qw.compile(odd[0]).predict(numbers(60)).tolist()
    assert list(written)[-1] == "shap_5"


def test_each_class_has_its_columns(run, odd):
    model = qw.compile(odd[0])
    values = model.explain(numbers(60)).values[:, 3, list(model.classes_).index("</svg>")]
    every, one = (run("explain", *odd, "-o", "-", *more).table for more in ([], ["--for", "</svg>"]))
    assert (every.shape, one.shape) == ((60, 18), (60, 6))
    assert_array_equal(every["shap_=1+1_</svg>"], values)
    assert_array_equal(one["shap_=1+1_</svg>"], values)
    assert "\x1b" not in run("explain", *odd, "--top", 5).out


@pytest.mark.parametrize("name", ["forest", "sparse", "categories"])
def test_a_pipeline_is_explained_from_a_file(run, name, tmp_path):
    (tmp_path / "m.pkl").write_bytes(pickle.dumps(fitted(name)))
    (rows := table(20, seed=2)).to_csv(data := tmp_path / "rows.csv", index=False)
    found = qw.compile(fitted(name)).explain(rows, background=rows)
    result = run(
        "explain", tmp_path / "m.pkl", data, "--trust-pickle", "--background", data, "--for", 1, "-o", "-"
    )
    assert_allclose(result.table.iloc[:, 1:], found.values[..., 1] if name == "forest" else found.values)
    assert list(result.table)[1].startswith(f"shap_{found.feature_names[0]}")


def test_reasons_may_have_one_sign(explain):
    against = expected().top(2, sign="negative")
    assert {len(row) for row in against} == {0, 1, 2}
    rows = json.loads(explain("--top", 2, "--sign", "negative", "--json").out)
    assert [[tuple(reason.values()) for reason in row["reasons"]] for row in rows] == against
    written = explain("--top", 2, "--sign", "negative", "-o", "-").table
    assert [[*filter(None, row.dropna())] for _, row in written.iloc[:, 1:].iterrows()] == [
        [*chain(*it)] for it in against
    ]
    lines = explain("--sign", "negative").out.splitlines()
    assert lines[against.index([])].endswith("no feature lowers it")


@pytest.mark.extended
@pytest.mark.parametrize("features", ["input", "transformed"])
def test_a_folded_pipeline_is_explained_by_either_kind_of_feature(run, features, tmp_path):
    source, model = one_hot()
    (tmp_path / "m.pkl").write_bytes(pickle.dumps(source))
    (rows := TRAINING[:30]).drop(columns="id").to_csv(data := tmp_path / "rows.csv", index=False)
    explain = partial(run, "explain", tmp_path / "m.pkl", data, "--trust-pickle", "--features", features)
    found = model.explain(rows, features=features)
    assert [
        [tuple(it.values()) for it in row["reasons"]] for row in json.loads(explain("--json").out)
    ] == found.top()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        assert explain("--row", 2, "--plot", tmp_path / "p.svg").status == 0
    cell = rows.town[1] if features == "input" else 1
    label = "town" if features == "input" else f"onehotencoder__town_{rows.town[1]}"
    assert f"{label} = {cell}" in ElementTree.parse(tmp_path / "p.svg").getroot().itertext()


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        (["--row", 2], [f"a & $b_$ = {numbers(60)[1, 1]:g}"]),
        (["--for", "$x^$"], ["60 rows, for class $x^$", ODD_NAMES[0], r"\x1b[31m"]),
        (["--row", 2, "--image", "1x5"], ["The row"]),
        (["--image", "1x1x5"], ["The mean row", "60 rows, each for its predicted class"]),
    ],
)
def test_plots_keep_names_as_text(run, odd, tmp_path, options, shown):
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        assert run("explain", *odd, "--plot", tmp_path / "p.svg", *options).status == 0
    assert set(shown) <= set(ElementTree.parse(tmp_path / "p.svg").getroot().itertext())


def test_a_file_with_no_rows_gives_a_header_and_no_plot(run, files, tmp_path):
    FRAME[:0].to_csv(data := tmp_path / "none.csv", index=False)
    assert run("explain", files / "people.json", data, "-o", "-").out.startswith("base_value,shap_age")
    assert "no rows" in run("explain", files / "people.json", data, "--plot", tmp_path / "p.png").refusal


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--row", 51], "past the file's 50 rows"),
        (["--for", "cat"], "--for must be one of [0]"),
        (["--interactions"], "needs -o"),
        (["--sign", "negative", "-o", "v.csv"], "--sign chooses among reasons"),
        (["--plot", "p.gif"], ".png, .svg or .pdf"),
        (["--plot", "p.png", "--image", "2x3"], "has 6 values, and a row has 5"),
        (["--plot", "p.png", "--image", "big"], "HEIGHTxWIDTH"),
        (["--memory-limit", "1K", "-o", "v.csv"], "more than the --memory-limit of 1,024"),
        (["--background", "absent.csv"], "absent.csv"),
        (["--plot", "p.svg", "-o", "./p.svg"], "would both write p.svg"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(explain, options, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cause in explain(*options).refusal
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("cell", [[1, 2], b"\xff"])
def test_a_kept_column_that_is_not_text_is_refused_by_name(run, files, tmp_path, cell):
    FRAME.assign(extra=[cell] * len(FRAME)).to_parquet(data := tmp_path / "rows.parquet")
    assert "column 'extra' holds" in run("explain", files / "people.json", data, "--keep", "extra").refusal


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags |= {tag, *dict(attrs)}

    def handle_data(self, data):
        self.texts.append(data)


def test_the_page_stands_alone_and_keeps_names_as_text(run, odd, tmp_path):
    assert run("inspect", odd[0], "--html", tmp_path / "r.html", "--tree", 2).status == 0
    page = Page(tmp_path / "r.html")
    assert "svg" in page.tags and not page.tags & {"script", "img", "b", "link", "src", "href"}
    assert {*ODD_NAMES[:4], "Tree 2", ", ".join(sorted(ODD_CLASSES))} <= set(page.texts)
    assert (
        "past the model's 3 trees"
        in run("inspect", odd[0], "--html", tmp_path / "r.html", "--tree", 3).refusal
    )


def test_the_page_shows_tests_as_the_library_has_them(run, files, tmp_path):
    run("inspect", files / "people.json", "--html", tmp_path / "r.html")
    nodes = on_people("xgboost")[0].get_booster().trees_to_dataframe().query("Tree == 0 and Feature == 'age'")
    assert len(nodes) and {f"age < {split:g}" for split in nodes["Split"]} <= set(
        Page(tmp_path / "r.html").texts
    )

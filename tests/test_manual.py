"""Every example in the README and the manual runs as it is written, and every link leads somewhere."""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import conifer
import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import skl2onnx
import xgboost
import ydf
from sklearn.datasets import load_iris
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier

import quickwood as qw
from quickwood.cli import main
from tests.importers.tmva.weights import weights_xml
from tests.serve.running import Server
from tests.system_tools import require_tool
from tests.tables.arff_text import as_arff
from tests.tables.trained import people, target_of

ROOT = Path(__file__).parents[1]
PAGES = {"README.md": ROOT / "README.md"}
PAGES |= {path.relative_to(ROOT / "docs").as_posix(): path for path in sorted(ROOT.glob("docs/**/*.md"))}
# Examples with these words need a GPU's arrays, a board or a cluster.
ELSEWHERE = "cupy.", "class Bus", "tcp://scheduler"
WITH_OWN_TESTS = "guides/serving.md", "guides/export.md"

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 4)).astype(np.float32)
Y = (X[:, 0] > X[:, 1]).astype(int)


def examples(page, *languages):
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", PAGES[page].read_text("utf-8"), re.DOTALL | re.MULTILINE)
    return [
        text for language, text in blocks if language in languages and not any(map(text.count, ELSEWHERE))
    ]


def commands(page):
    lines = [line for text in examples(page, "", "sh") for line in text.splitlines()]
    return [
        line for line in lines if line.startswith("quickwood ") and not line.startswith("quickwood serve")
    ]


def boosted(rows, target):
    return xgboost.XGBClassifier(n_estimators=3, max_depth=2, n_jobs=1, enable_categorical=True).fit(
        rows, target
    )


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """A folder with the files that the examples name."""
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(X, columns=list("abcd"))
    boosted(frame, Y).save_model("model.json")
    lightgbm.LGBMClassifier(n_estimators=3, verbose=-1).fit(frame, Y).booster_.save_model("model.txt")
    joblib.dump(forest := RandomForestClassifier(2, max_depth=2).fit(X, Y), "forest.joblib")
    rows = frame.assign(id=range(len(X)), date="2024-01-01")
    rows.to_csv("rows.csv", index=False)
    rows.to_parquet("rows.parquet")
    rows.drop(columns="date").assign(income=np.where(Y, "high", "low")).to_csv("people.csv", index=False)
    for name in ("credit.arff", "data.arff", "new-rows.arff"):
        Path(name).write_text(as_arff(frame.assign(risk=np.where(Y, "bad", "good"))))
    pixels = pd.DataFrame(RANDOM.integers(256, size=(20, 784))).add_prefix("pixel")
    qw.compile(boosted(pixels, Y[:20])).save("digits.qwf")
    pixels.to_csv("digits.csv", index=False)
    return forest


def names_for(page, forest):
    """Return what a page's examples take for granted."""
    names = {"qw": qw, "forest": forest, "source": forest, "X": X, "X_sample": X, "y": Y}
    if page == "reference/input.md":
        frame = people()[["age", "colour", "net income"]]
        names |= {"frame": frame, "model": qw.compile(boosted(frame, target_of(people()) > 9))}
    elif page == "reference/onnx.md":
        Path("forest.onnx").write_bytes(skl2onnx.to_onnx(forest, X).SerializeToString())
    elif page == "reference/ydf-conifer-tmva.md":
        Path("TMVAClassification_BDT.weights.xml").write_text(weights_xml())
        learner = ydf.RandomForestLearner(label="y", num_trees=2)
        converted = conifer.converters.convert_from_sklearn(
            GradientBoostingClassifier(n_estimators=2).fit(X, Y)
        )
        names |= {"ydf_model": learner.train({"x": X[:, 0], "y": Y}, verbose=0), "conifer_model": converted}
    elif page == "guides/fpga.md":
        require_tool("iverilog")
    return names


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page not in WITH_OWN_TESTS and (examples(page, "python") or commands(page))],
)
def test_a_pages_examples_run(page, workspace, request, capfd):
    if page == "guides/gpu.md":
        request.getfixturevalue("host_device")
    names = names_for(page, workspace)
    for text in examples(page, "python"):
        exec(compile(text, page, "exec"), names)
    for line in commands(page):
        _, command, *arguments = shlex.split(line, comments=True)
        brief = ["--seconds", "0.2"] * (command in ("tune", "bench"))
        assert main([command, *arguments, *brief]) == 0, f"{line}\n{capfd.readouterr().err}"


def shell(text):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return subprocess.check_output(
        ["sh", "-ec", text], text=True, env=os.environ | {"PATH": path, "no_proxy": "*"}
    )


def test_the_c_program_classifies(tmp_path, monkeypatch):
    require_tool("cc")
    monkeypatch.chdir(tmp_path)
    boosted(*load_iris(return_X_y=True)).save_model("iris.json")
    Path("main.c").write_text(*examples("guides/export.md", "c"))
    assert shell(*examples("guides/export.md", "sh")) == "0 2\n"


def test_the_servers_examples_run():
    require_tool("curl")
    customers = pd.DataFrame(
        {"age": X[:, 0], "plan": pd.Categorical(np.where(Y, "basic", "full")), "balance": X[:, 1]}
    )
    with tempfile.TemporaryDirectory() as name:
        boosted(customers, Y).save_model(churn := Path(name, "churn.json"))
        qw.compile(boosted(np.tile(X, 7), Y)).save(fraud := Path(name, "fraud.qwf"))
        with Server(churn, fraud, folder=Path(name)) as server:

            def local(text):
                return text.replace("localhost:8000", server.http).replace(
                    "/run/user/1000/qw.sock", str(server.socket_path)
                )

            (session,) = examples("guides/serving.md", "sh")
            assert shell(local(session.splitlines()[-1])).startswith('{"prediction":1,')
            for text in examples("guides/serving.md", "python"):
                exec(local(text), {})
            assert server.metric("quickwood_rows_total", model="fraud") == 4


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_a_file_and_a_heading(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page].read_text("utf-8")):
        target = PAGES[page].parent / (name or PAGES[page].name)
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], (
                name
            )

"""Every example in the README and the manual runs as it is written, and every link and figure holds."""

import importlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
from contextlib import ExitStack
from pathlib import Path

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.datasets import load_iris
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier

import quickwood as qw
from quickwood import fpga
from quickwood.cli import main
from quickwood.fpga.bench import SimulatedBus
from tests.importers.tmva.weights import weights_xml
from tests.serve.running import Server
from tests.system_tools import require_tool
from tests.tables.arff_text import as_arff
from tests.tables.trained import people, target_of

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = {path.name: path for path in sorted(ROOT.glob("*.md"))}
PAGES |= {path.relative_to(DOCS).as_posix(): path for path in sorted(DOCS.rglob("*.md"))}
QUICK_PAGES = "README.md", "tutorial.md"  # The examples of the others are extended tests.
NEEDS_A_GPU = re.compile(r".*\bcupy\b.*")

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 4)).astype(np.float32)
Y = (X[:, 0] > X[:, 1]).astype(int)
FRAME = pd.DataFrame(X, columns=list("abcd"))
ROWS = FRAME.assign(id=range(len(X)), date="2024-01-01")
PIXELS = pd.DataFrame(RANDOM.integers(256, size=(20, 784))).add_prefix("pixel")


def text_of(page):
    return PAGES[page].read_text("utf-8")


def blocks_of(page):
    """Return the language and text of each block that has a language."""
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", text_of(page), re.DOTALL | re.MULTILINE)
    return [(language, text) for language, text in blocks if language]


def boosted(rows, target):
    settings = {"n_estimators": 3, "max_depth": 2, "n_jobs": 1, "enable_categorical": True}
    return xgboost.XGBClassifier(**settings).fit(rows, target)


def small_forest():
    return RandomForestClassifier(2, max_depth=2, random_state=0).fit(X, Y)


def write_onnx(path):
    import skl2onnx

    path.write_bytes(skl2onnx.to_onnx(small_forest(), X).SerializeToString())


def write_churn(path):
    plan = pd.Categorical(np.where(Y, "basic", "full"))
    boosted(pd.DataFrame({"age": X[:, 0], "plan": plan, "balance": X[:, 1]}), Y).save_model(path)


def write_lightgbm(path):
    lightgbm.LGBMClassifier(n_estimators=3, n_jobs=1, verbose=-1).fit(FRAME, Y).booster_.save_model(path)


def write_arff(path):
    path.write_text(as_arff(FRAME.assign(risk=np.where(Y, "bad", "good"))))


# The files that examples take for granted. Each is written only for the pages that name it.
FILES = {
    "model.json": lambda path: boosted(FRAME, Y).save_model(path),
    "model.txt": write_lightgbm,
    "forest.joblib": lambda path: joblib.dump(small_forest(), path),
    "forest.onnx": write_onnx,
    "iris.json": lambda path: boosted(*load_iris(return_X_y=True)).save_model(path),
    "churn.json": write_churn,
    "fraud.qwf": lambda path: qw.compile(boosted(np.tile(X, 7), Y)).save(path),
    "digits.qwf": lambda path: qw.compile(boosted(PIXELS, Y[:20])).save(path),
    "digits.csv": lambda path: PIXELS.to_csv(path, index=False),
    "rows.csv": lambda path: ROWS.to_csv(path, index=False),
    "rows.parquet": ROWS.to_parquet,
    "people.csv": lambda path: FRAME.assign(id=ROWS.id, income=Y).to_csv(path, index=False),
    "credit.arff": write_arff,
    "new-rows.arff": write_arff,
    "TMVAClassification_BDT.weights.xml": lambda path: path.write_text(weights_xml()),
}


def names_for(page, request):
    """Return the variables that a page's examples take for granted. Most pages define all their own."""
    match page:
        case "guides/gpu.md":
            request.getfixturevalue("host_device")
            return {"qw": qw, "X": X, "y": Y}
        case "guides/fpga.md":
            require_tool("iverilog")
            trained = GradientBoostingClassifier(n_estimators=5, max_depth=2).fit(*load_iris(return_X_y=True))
            return {"bus": SimulatedBus(fpga.build(trained, architecture="engines")._hardware, "verilog")}
        case "guides/bitstream.md":
            require_tool("iverilog")
        case "guides/boards.md":
            require_tool("iverilog")
            request.getfixturevalue("amd")
            Path("iris").mkdir()
            request.getfixturevalue("monkeypatch").syspath_prepend(Path("iris").resolve())
        case "guides/mlflow.md":
            request.getfixturevalue("local_mlflow")
        case "reference/input.md":
            frame = people()[["age", "colour", "net income"]]
            return {"frame": frame, "model": qw.compile(boosted(frame, target_of(people()) > 9))}
        case "reference/onnx.md":
            return {"qw": qw}
        case "reference/ydf-conifer-tmva.md":
            import conifer
            import ydf

            learner = ydf.RandomForestLearner(label="y", num_trees=2)
            trained = GradientBoostingClassifier(n_estimators=2).fit(X, Y)
            return {
                "qw": qw,
                "ydf_model": learner.train({"x": X[:, 0], "y": Y}, verbose=0),
                "conifer_model": conifer.converters.convert_from_sklearn(trained),
            }
    return {}


class Reader:
    """Follows a page's examples in order, in the current folder."""

    def __init__(self, names, stack):
        self._names, self._stack, self._addresses = names, stack, {}

    def follow(self, language, text):
        for written, actual in self._addresses.items():
            text = text.replace(written, actual)
        if language == "python":
            exec(text, self._names)
        elif language == "c":
            Path("main.c").write_text(text)
        elif language == "js":
            Path("main.mjs").write_text(text)
        elif language == "java":
            Path("Main.java").write_text(text)
        else:
            assert language == "sh"
            for line in text.splitlines():
                self._run(line)

    def _run(self, line):
        match shlex.split(line, comments=True):
            case ["quickwood", "serve", *arguments]:
                self._serve(arguments)
            case ["quickwood", command, *arguments] if ">" not in arguments:
                brief = ["--seconds", "0.2"] * (command in ("tune", "bench"))
                assert main([command, *arguments, *brief]) == 0, line
            # These three would take minutes or the network, so only the names in them are checked.
            case ["pip", "install", package, *_]:
                project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
                assert set(re.findall(r"\w+", package)) <= set(project["optional-dependencies"]), line
            case ["make", target, *_]:
                assert re.search(rf"^{target}:", (ROOT / "Makefile").read_text(), re.MULTILINE), line
            case ["python", "-m", module, *_]:
                assert (ROOT.joinpath(*module.split(".")) / "__main__.py").exists(), line
            case [program, *_]:
                if program in ("cc", "curl", "java", "node", "arm-none-eabi-gcc", "qemu-system-arm"):
                    require_tool(program)
                path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
                subprocess.run(line, shell=True, check=True, env=os.environ | {"PATH": path, "no_proxy": "*"})

    def _serve(self, arguments):
        """Its ports and socket are free ones, in place of the page's. A socket's path must be short."""
        folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory()))
        server = self._stack.enter_context(Server(*arguments, folder=folder))
        self._addresses = {"localhost:8000": server.http, "/run/user/1000/qw.sock": str(server.socket_path)}


def outline_of(output):
    """Leave out what varies between releases: fractions, versions, counts in thousands, and alignment."""
    return re.sub(r"\s+", "", re.sub(r"-?\d+((\.\d+)+(e-?\d+)?|(,\d{3})+)", "#", output))


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=[pytest.mark.extended] * (page not in QUICK_PAGES))
        for page in PAGES
        if blocks_of(page)
    ],
)
def test_a_pages_examples_run(page, tmp_path, monkeypatch, request, capfd):
    monkeypatch.chdir(tmp_path)
    blocks = [(language, NEEDS_A_GPU.sub("", text)) for language, text in blocks_of(page)]
    for name, write in FILES.items():
        if any(name in text for _, text in blocks):
            write(tmp_path / name)
    with ExitStack() as stack:
        reader, printed = Reader(names_for(page, request), stack), ""
        for language, text in blocks:
            if language == "text":
                pattern = ".*".join(re.escape(outline_of(part)) for part in text.split("..."))
                assert re.fullmatch(pattern, outline_of(printed)), printed
            else:
                capfd.readouterr()
                reader.follow(language, text)
                printed = capfd.readouterr().out


def anchors_of(path):
    text = path.read_text("utf-8")
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    from_docstrings = re.findall(r"^::: (.*)", text, re.MULTILINE)
    return [
        re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
    ] + from_docstrings


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_a_file_and_a_heading(page):
    """`make docs` checks the site. This checks the pages as the repository shows them."""
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = PAGES[page].parent / name if name else PAGES[page]
        assert target.exists(), name
        assert not anchor or anchor in anchors_of(target), f"{name}#{anchor}"


def test_the_index_lists_every_page():
    pages = [page for page, path in PAGES.items() if path.is_relative_to(DOCS) and page != "index.md"]
    assert [page for page in pages if f"]({page})" not in text_of("index.md")] == []


def test_the_api_pages_have_every_public_name():
    listed = [name for path in DOCS.glob("reference/api/*.md") for name in anchors_of(path)]
    modules = "quickwood", "quickwood.train", "quickwood.fpga", "quickwood.serve", "quickwood.cluster"
    modules += ("quickwood.mlflow",)
    public = [f"{module}.{name}" for module in modules for name in importlib.import_module(module).__all__]
    assert [name for name in public if name not in listed] == []


@pytest.mark.extended
@pytest.mark.parametrize(
    "name",
    [
        "cpu",
        "background",
        "bolt",
        "chips",
        "explain",
        "fpga",
        "hosts",
        "portability",
        "quantiles",
        "serving",
        "shrink",
        "tables",
        "train",
        "whole",
    ],
)
def test_a_benchmarks_tables_are_those_of_its_figures(name, tmp_path):
    report = importlib.import_module("benchmarks.report" if name == "cpu" else f"benchmarks.{name}.report")
    page = Path(shutil.copy(PAGES[f"benchmarks/{name}.md"], tmp_path))
    report.publish(figures_of(name), page.with_suffix(".json"))
    assert page.read_text("utf-8") == re.sub(r"\]\(data/(?=.*\.svg)", "](", text_of(f"benchmarks/{name}.md"))


def figures_of(name):
    return json.loads((DOCS / f"benchmarks/data/{name}.json").read_text())


def span(ratios):
    """Return the least and the greatest as the README words them, such as "5.4x to 15x"."""
    ends = (f"{ratio:.0f}x" if ratio >= 10 else f"{ratio:.1f}x" for ratio in (min(ratios), max(ratios)))
    return " to ".join(dict.fromkeys(ends))


def headline_figures():
    from benchmarks.whole.report import FRAMES, speed_up

    cpu = figures_of("cpu")

    def speed_ups(section, prefixes, ours="quickwood"):
        return span(
            [
                min(it["ns"] for name, it in race.items() if not name.startswith("quickwood"))
                / race[ours]["ns"]
                for workload, race in cpu[section].items()
                if workload.startswith(prefixes)
            ]
        )

    for prefixes in (("xgb", "lgb"), "cat", "rf"):
        with_avx2 = speed_ups("batch", prefixes, "quickwood, AVX2")
        yield f"| {speed_ups('batch', prefixes)} | {with_avx2} | {speed_ups('one-row', prefixes)} |"

    whole = figures_of("whole")
    frames = [speed_up(race, form) for race in whole["frames"].values() for form in FRAMES]
    yield f"run {span(frames)} faster than the faster"
    yield f"{span([speed_up(race, 'dict') for race in whole['records'].values()])} faster on one dict"

    leads = {}  # Over the fastest peer, by that peer.
    for race in figures_of("explain")["batch"]["races"].values():
        seconds, peer = min((it["seconds"], name) for name, it in race.items() if name != "quickwood")
        leads.setdefault(peer, []).append(seconds / race["quickwood"]["seconds"])
    yield from (f"{span(ratios)} faster than from {peer}" for peer, ratios in leads.items())

    races = [it for own in figures_of("background")["race"]["races"].values() for it in own.values()]
    yield f"{span([it['woodelf_seconds'] / it['first_seconds'] for it in races])} faster than from Woodelf."

    def against_best(races, key, best):
        return [
            race["quickwood"][key] / best(it[key] for name, it in race.items() if name != "quickwood")
            for race in races.values()
        ]

    yield f"{span(against_best(figures_of('serving')['http'], 'per_second', max))} as many"
    yield f"{span(against_best(figures_of('serving')['pipeline'], 'per_second', max))} for a whole pipeline"
    speeds = [it["python_ns"] / it["library_ns"] for it in figures_of("hosts")["library"].values()]
    yield f"{min(speeds):.0%} to {max(speeds):.0%} of Python's speed"
    fits = [it for own in figures_of("train")["fits"].values() for it in own.values()]
    ratios = [it["scikit-learn"]["seconds"] / it["quickwood"]["seconds"] for it in fits]
    yield f"{span(ratios)} faster than in scikit-learn"
    shares = against_best(figures_of("fpga")["rival"]["cases"], "luts", min)
    yield f"{min(shares):.0%} to {max(shares):.0%} of the LUTs"
    mnist = figures_of("shrink")["MNIST"]
    yield f"MNIST at {mnist['test']['design']:.1%} in {mnist['size']['luts']:,} LUTs"


def test_the_readmes_figures_are_the_benchmarks():
    readme = " ".join(text_of("README.md").split())
    assert [claim for claim in headline_figures() if claim not in readme] == []

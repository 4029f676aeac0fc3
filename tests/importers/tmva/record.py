"""Train tiny BDTs with the installed ROOT, and record their files and the scores of `TMVA::Reader`.

Run this in an environment that has ROOT and NumPy. It writes one archive, beside itself.
"""

import contextlib
import re
import tempfile
from pathlib import Path

import numpy as np
import ROOT

VARIABLES = {"pt": "F", "eta": "F", "n_jets": "I", "charge": "I", "n_tags": "I"}
METHODS = {
    "votes": "BoostType=AdaBoost",
    "purities": "BoostType=AdaBoost:UseYesNoLeaf=False",
    "real": "BoostType=RealAdaBoost",
    "cost": "BoostType=AdaCost",
    "bagging": "BoostType=Bagging:UseRandomisedTrees",
    "pruned": "BoostType=AdaBoost:MaxDepth=5:MinNodeSize=2%:PruneMethod=CostComplexity:PruneStrength=20",
    "grad": "BoostType=Grad:Shrinkage=0.7",
    "fisher": "UseFisherCuts:MinLinCorrForFisher=0",
    "decorrelated": "VarTransform=D",
    "identity": "VarTransform=I",
    "densities": "CreateMVAPdfs:NbinsMVAPdf=10",
}
# Files as older releases or other programs write them: a method, a pattern and its replacement.
EDITS = {
    "no UseYesNoLeaf": ("purities", r'<Option name="UseYesNoLeaf".*', ""),
    "no BoostType": ("votes", r'<Option name="BoostType".*', ""),
    "short false": ("purities", r'(name="UseYesNoLeaf"[^>]*>)False', r"\1F"),
    "real by name": ("votes", ">AdaBoost<", ">RealAdaBoost<"),
    "cost by name": ("votes", ">AdaBoost<", ">AdaCost<"),
    "tree type": ("grad", ' AnalysisType="', ' TreeType="'),
    "counts": ("purities", r'purity="([^"]*)"', r'nS="\1" nB="0.7"'),
    "closed split": ("votes", r'(depth="1".*)nType="0"', r'\1nType="1"'),
    "no weight": ("votes", r'boostWeight="[^"]*"', 'boostWeight="0"'),
    "unweighted": ("votes", "<Options>", '<Options><Option name="UseWeightedTrees">False</Option>'),
    "right first": ("votes", r'pos="l"(.*/>\s*<Node )pos="r"', r'pos="r"\1pos="l"'),
}

rng = np.random.default_rng(0)


def draw(n_rows):
    columns = rng.lognormal(3, 1, n_rows), abs(rng.normal(size=n_rows)), *rng.integers(0, 6, (3, n_rows))
    return np.column_stack(columns).astype(np.float32).astype(np.float64)


def train():
    rows = draw(1000)
    is_signal = np.log(rows[:, 0]) - rows[:, 1] + (rows[:, 2] > 1) * 2 - rows[:, 3] / 2 > rng.normal(
        2, 1, 1000
    )
    loader = ROOT.TMVA.DataLoader("data")
    for name, kind in VARIABLES.items():
        loader.AddVariable(name, kind)
    for at, row in enumerate(rows):
        part = ROOT.TMVA.Types.kTraining if at < 900 else ROOT.TMVA.Types.kTesting
        loader.AddEvent(
            "Signal" if is_signal[at] else "Background", part, ROOT.std.vector["double"](row), 1.0
        )
    loader.PrepareTrainingAndTestTree(ROOT.TCut(""), "!V")
    factory = ROOT.TMVA.Factory("job", "Silent:!DrawProgressBar:AnalysisType=Classification")
    for name, options in METHODS.items():
        factory.BookMethod(loader, ROOT.TMVA.Types.kBDT, name, f"NTrees=6:{options}")
    factory.TrainAllMethods()
    texts = {name: Path(f"data/weights/job_{name}.weights.xml").read_text() for name in METHODS}
    return {
        name: re.sub(r'("(?:Creator|Date|Host|Dir)" value=")[^"]*', r"\1", it) for name, it in texts.items()
    }


def rows_at_cuts(text):
    """Return rows with values on each cut and beside it, in float32 and in float64."""
    rows = draw(150)
    for column in range(len(VARIABLES)):
        wide = np.array([0, *re.findall(f'IVar="{column}" Cut="([^"]*)"', text)], float)
        narrow = wide.astype(np.float32)
        near = [np.nextafter(at, at.dtype.type(to)) for at in (wide, narrow) for to in (-np.inf, np.inf)]
        chosen = rng.random(len(rows)) < 0.6
        values = np.concatenate([wide, narrow, *near, [np.inf, -np.inf, 1e300]])
        rows[chosen, column] = rng.choice(values, chosen.sum())
    return rows


def scores_of(text, rows):
    Path("weights.xml").write_text(text)
    reader, cells = ROOT.TMVA.Reader("Silent"), np.zeros((len(VARIABLES), 1), np.float32)
    for name, cell in zip(VARIABLES, cells, strict=True):
        reader.AddVariable(name, cell)
    reader.BookMVA("model", "weights.xml")
    return np.array([reader.EvaluateMVA(ROOT.std.vector["double"](row), "model") for row in rows])


archive = Path(__file__).resolve().with_name(f"root-{ROOT.gROOT.GetVersion()}.npz")
with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    texts, arrays = train(), {}
    for name, (method, pattern, replacement) in EDITS.items():
        texts[name], n_edits = re.subn(pattern, replacement, texts[method])
        assert n_edits, name
    for name, text in texts.items():
        rows = rows_at_cuts(text)
        arrays |= {f"{name}/file": np.frombuffer(text.encode(), np.uint8), f"{name}/rows": rows}
        arrays[f"{name}/scores"] = scores_of(text, rows)
np.savez_compressed(archive, **arrays)

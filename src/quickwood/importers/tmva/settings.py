"""The options that a BDT was booked with. Few of them have a say in its scores."""

from dataclasses import dataclass
from xml.etree.ElementTree import Element

from quickwood.forest.arrays import expect, require
from quickwood.importers.document import require_known
from quickwood.importers.tmva.elements import attribute, require_only

BOOST_TYPES = ("AdaBoost", "RealAdaBoost", "AdaCost", "Bagging", "Grad")
SWITCHES = dict.fromkeys(("true", "t", "1", "ktrue"), True) | dict.fromkeys(
    ("false", "f", "0", "kfalse"), False
)

# Those that are read here, then those that only steer training or whose effect is in another element.
OPTIONS = frozenset(
    """
    BoostType UseYesNoLeaf UseWeightedTrees Normalise

    AdaBoostBeta AdaBoostR2Loss BaggedSampleFraction Cbb CreateMVAPdfs Css Ctb_ss Cts_sb D DoBoostMonitor
    DoPreselection GradBaggingFraction H HuberQuantile IgnoreNegWeightsInTraining MaxDepth
    MinLinCorrForFisher MinNodeSize NbinsMVAPdf nCuts NegWeightTreatment nEventsMin NNodesMax NodePurityLimit
    NoNegWeightsInTraining NsmoothMVAPdf NTrees PruneBeforeBoost PruneMethod PruneStrength PruningValFraction
    RegressionLossFunctionBDTG RenormByClass SeparationType Shrinkage SigToBkgFraction SkipNormalization
    TxtWeightFilesOnly UseBaggedBoost UseBaggedGrad UseExclusiveVars UseFisherCuts UseNTrainEvents UseNvars
    UsePoissonNvars UseRandomisedTrees V VarTransform VarTransformType VerbosityLevel
    """.lower().split()
)


@dataclass(frozen=True)
class Settings:
    boost_type: str
    leaves_vote: bool  # A leaf of a classification tree gives 1 or -1, not its purity.


def read_settings(options: Element) -> Settings:
    require_only(options, (), children=("Option",))
    texts = {attribute(option, "name").lower(): (option.text or "").strip() for option in options}
    require_known(texts, OPTIONS, "<Options>")

    def is_on(name: str, default: bool) -> bool:
        text = texts.get(name.lower(), str(default))
        expect(text.lower() in SWITCHES, f"the option {name} is {text[:40]!r}, not True or False")
        return SWITCHES[text.lower()]

    boost_type = texts.get("boosttype", "AdaBoost")
    require(
        boost_type in BOOST_TYPES,
        f"the TMVA boost type {boost_type[:40]!r} is not supported: {', '.join(BOOST_TYPES)} are",
    )
    # Releases that could set these two obeyed them, and later ones ignore them in the same file.
    for name, usual in {"UseWeightedTrees": True, "Normalise": False}.items():
        require(
            is_on(name, usual) == usual or (name, boost_type) == ("UseWeightedTrees", "Grad"),
            f"releases of TMVA differ on what {name}={not usual} does; train again without it",
        )
    return Settings(boost_type, is_on("UseYesNoLeaf", True) and boost_type != "Grad")

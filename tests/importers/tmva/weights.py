"""TMVA weight files, written as ROOT writes them."""

from pathlib import Path

import numpy as np

RECORDED = dict(np.load(Path(__file__).with_name("root-6.38.04.npz")))


def text_of(name):
    return RECORDED[f"{name}/file"].tobytes().decode()


def weights_xml(boost_type="AdaBoost"):
    return text_of({"AdaBoost": "votes", "Grad": "grad"}[boost_type])

"""Race SHAP values against a background with Woodelf, and rewrite their report."""

from benchmarks import experiments
from benchmarks.background import race, report
from benchmarks.portability.subjects import Subjects

if __name__ == "__main__":
    experiments.run("background", {"race": race.race}, Subjects, report.publish)

"""Training on a file, as `quickwood train` does: its columns' roles, the fit, and how well it predicts."""

from quickwood.train.from_file.examples import Roles
from quickwood.train.from_file.training import Recipe, train_on_file

__all__ = ["Recipe", "Roles", "train_on_file"]

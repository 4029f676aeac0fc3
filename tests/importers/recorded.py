"""Files written by real releases, with those releases' own outputs. The scripts in `releases/` make them."""

from pathlib import Path

import numpy as np


class Recorded:
    """One library's arrays, by release and then by name."""

    def __init__(self, library):
        paths = sorted(Path(__file__).with_name("releases").glob(f"{library}-*.npz"))
        self.releases = {path.stem.partition("-")[2]: dict(np.load(path)) for path in paths}

    def __getitem__(self, release):
        return self.releases[release]

    def having(self, key):
        return [release for release, arrays in self.releases.items() if key in arrays]

    def files_with(self, result):
        """Return the release and name of each model file that has this kind of result."""
        return [
            (release, key)
            for release, arrays in self.releases.items()
            for key, array in arrays.items()
            if array.dtype == np.uint8 and f"{Path(key).stem}.{result}" in arrays
        ]

    def extract(self, release, key, folder):
        (folder / "model").write_bytes(self[release][key].tobytes())
        return folder / "model"

"""Building C programs around an export, and running them here or under qemu."""

import platform
import subprocess
from pathlib import Path

import numpy as np

from quickwood.export import Platform, as_c, as_object
from quickwood.export.interface import OUTPUTS
from quickwood.forest import Composite, Output, Rows, composite_reference, reference
from quickwood.jit.target import host_targets
from tests.forests import assert_same_bits
from tests.system_tools import emulated, require_tool

STRICT = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
# A compiler that fuses whatever it may, and a program that stops at any index out of bounds.
EAGER = ["-O2", "-ffp-contract=fast", "-fsanitize=undefined", "-fsanitize-undefined-trap-on-error"]
FUSING = ["-march=native"] if platform.machine() == "x86_64" else []
HOST = host_targets()[0].name  # An object for one instruction set is the quickest to make.


def build(folder, name, *arguments, on_arm=False, compiler="gcc"):
    """Return the command that runs the program."""
    if on_arm:
        compiler, arguments = "aarch64-linux-gnu-gcc", [*arguments, "-static"]
    command = [require_tool(compiler), "-I.", *map(str, arguments), "-o", name]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return [*([require_tool("qemu-aarch64")] if on_arm else []), folder / name]


def output_of(folder, source, *arguments, given=b"", **options):
    """Return what a program prints, which must succeed."""
    (folder / "main.c").write_text(source)
    command = build(folder, "main", *STRICT, "main.c", *arguments, **options)
    return subprocess.run(command, input=given, capture_output=True, check=True).stdout


def export(forest, to, folder, name="forest", target=None, isa=None, engine="auto"):
    """Return the file to include, and the files to link."""
    if to == "c":
        as_c(forest, name).write(folder)
        return f"{name}.c", []
    as_object(forest, name, Platform.named(target, isa), engine).write(folder)
    return f"{name}.h", [f"{name}.o"]


class Predictor:
    """predict.c, built around a forest's export."""

    def __init__(self, forest, to, folder, on_arm=False, **options):
        self.forest = forest
        needs_double = forest.encoding.hash_columns or (isinstance(forest, Composite) and forest.precisions)
        self.dtypes = [np.float64] if needs_double else [np.float32, np.float64]
        target = "aarch64-linux-gnu" if on_arm else None
        header, linked = export(forest, to, folder, target=target, **options)
        flags = [*STRICT, f'-DMODEL="{header}"', *["-DDOUBLE_ONLY"] * (len(self.dtypes) == 1)]
        if to == "c":
            flags += EAGER if on_arm else EAGER + FUSING
        source = Path(__file__).with_name("predict.c")
        self._command = build(folder, "predict", *flags, source, *linked, on_arm=on_arm)

    def run(self, output, rows, cpu=None):
        function = f"{OUTPUTS[output][0]}_{'float' if rows.dtype == np.float32 else 'double'}"
        command = [*emulated(cpu), *self._command, function]
        return subprocess.run(command, input=rows.tobytes(), capture_output=True, check=False)

    def __call__(self, output, rows, cpu=None):
        done = self.run(output, rows, cpu)
        assert done.returncode == 0
        results = np.frombuffer(done.stdout, self.forest.dtype_of(output))
        return results.reshape(len(rows), *self.forest.row_shape_of(output))

    def assert_gives_the_reference(self, rows_of):
        """`rows_of` takes a dtype."""
        link = self.forest.link
        predict = (composite_reference if isinstance(self.forest, Composite) else reference).predict
        outputs = [Output.RAW, Output.LINKED]
        outputs += [Output.PROBABILITIES] * link.has_probabilities + [Output.CLASS_INDEX] * bool(link.labels)
        for rows in map(rows_of, self.dtypes):
            for output in outputs:
                expected = predict(self.forest, output, Rows.of_array(rows))
                assert_same_bits(self(output, rows), expected)

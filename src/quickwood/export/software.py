"""`Model.export`: which export is asked for, and the report of what it wrote."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from quickwood.cpu import Bolt
from quickwood.errors import ModelError, OptionError, option
from quickwood.export.c_file import as_c
from quickwood.export.object_file import as_object
from quickwood.export.platforms import Platform
from quickwood.forest import Composite, Forest
from quickwood.forest.category_numbers import export_refusal
from quickwood.system.reports import Part, Report

FORMATS = ("object", "c")


@dataclass(frozen=True, repr=False)
class ExportReport(Report):
    """What `Model.export` wrote.

    Attributes:
        files: Their paths. The first has the declarations.
        details: The names of the `functions` and the `table_bytes`. For an object, also its `target`, `isa`,
            `kernels`, `scratch_bytes` and `row_scratch_bytes`.
    """

    files: list[Path]
    details: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        """Return the report in JSON's types, as the command's `--json` prints it."""
        return {"files": [str(path) for path in self.files], **self.details}

    def _parts(self) -> Iterable[Part]:
        details = self.details
        yield f"Functions: {', '.join(details['functions'])}"
        yield f"Tables: {details['table_bytes']:,} bytes"
        if "isa" in details:
            yield "Scratch: {scratch_bytes:,} bytes; {row_scratch_bytes:,} for one row".format_map(details)
            yield "For {target}, with the instruction set {isa}".format_map(details)
            yield from details["kernels"]
        yield f"Written to {' and '.join(map(str, self.files))}"


def export_forest(
    forest: Forest | Composite,
    folder: Path,
    to: str,
    name: str,
    target: str | None,
    isa: str | None,
    engine: str | Bolt,
) -> ExportReport:
    if to not in FORMATS:
        raise OptionError(
            option("to") + f" must be 'object' or 'c', not {to!r}; quickwood.fpga.build makes hardware"
        )
    if to == "c" and (target, isa) != (None, None):
        given = option("isa" if target is None else "target")
        raise OptionError(
            given + " is for " + option("to", "object") + ", since a C file suits any machine; leave it out"
        )
    if refusal := export_refusal(forest):
        raise ModelError(refusal)
    made = as_c(forest, name) if to == "c" else as_object(forest, name, Platform.named(target, isa), engine)
    made.write(folder)
    return ExportReport([folder / file_name for file_name in made.files], made.report)

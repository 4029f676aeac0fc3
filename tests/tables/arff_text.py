"""A frame written as an ARFF file."""

import pandas as pd


def as_arff(frame):
    """Categories are declared in reverse, so only their names can match."""
    lines = ["@relation rows"]
    for name, cells in frame.items():
        values = [] if cells.dtype.kind in "iuf" else sorted(cells.dropna().unique(), reverse=True)
        kind = "{" + ",".join(f"'{value}'" for value in values) + "}" if values else "numeric"
        lines.append(f"@attribute '{name}' {kind}")
    rows = [
        ",".join("?" if pd.isna(cell) else f"'{cell}'" for cell in row) for row in frame.astype(object).values
    ]
    return "\n".join([*lines, "@data", *rows, ""])

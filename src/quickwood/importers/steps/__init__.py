"""A pipeline's fitted steps, as tables of what they make of each input column (see `forest.column_steps`).

None of a step's arithmetic is written again here, so its rounding is kept exactly:

1. `tracing` follows each column through the steps, and knows which classes act on one column at a time.
2. `tabulating` carries the forest's thresholds back through each `Operation`, by calling it on trial values.
   It then calls the steps on one value from each piece between those thresholds, or on each category.
3. `column_tables` makes tables of the results, and `attaching` puts them before the forest.
"""

from quickwood.importers.steps.attaching import attach, attach_steps
from quickwood.importers.steps.flow import Flow, UncompiledStepError

__all__ = ["Flow", "UncompiledStepError", "attach", "attach_steps"]

"""What a tool is given as its source: as quickwood runs it, and as its own library does."""

import os
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from quickwood.importers.files import Contents
from quickwood.importers.libraries import Source, source_of_file, source_of_object
from quickwood.importers.stored_objects import open_if_stored
from quickwood.model import CompileOptions, Model, compile
from quickwood.model.saving import is_saved
from quickwood.model.variants import with_settings


def model_of(source: object, options: CompileOptions) -> Model:
    """Compile a source. A `Model` goes on running as it did, except where the options say otherwise."""
    if unknown := sorted(options.keys() - CompileOptions.__optional_keys__):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}; help() lists this function's")
    if not isinstance(source, Model):
        return compile(source, **options)
    if not options:
        return source
    own = source.tuning.changes.applied_to(source.settings) if source.tuning else source.settings
    device = options.get("device", own.device)
    engine = own.engine if device == "cpu" else "auto"
    model = compile(source, **CompileOptions(engine=engine, device=device, threads=own.threads) | options)
    return with_settings(model, replace(model.settings, launch=own.launch))


def load_source(source: object, forest: Any, options: CompileOptions, threads: int) -> Source | None:
    """Return one library's model or file, which compiles to `forest`, or None if no library can run it."""
    if is_saved(source):
        return None
    source, rounds = open_if_stored(source, options.get("trust_pickle", False)), options.get("rounds")
    if isinstance(source, Contents):
        with TemporaryDirectory() as folder:  # CatBoost reads JSON only from a path.
            (path := Path(folder, "model")).write_bytes(source.data)
            return source_of_file(path, forest, rounds, threads)
    if isinstance(source, str | os.PathLike):
        return source_of_file(Path(source), forest, rounds, threads)
    return source_of_object(source, forest, rounds, threads)

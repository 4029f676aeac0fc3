"""Exporting a model's jar once for a Spark application, and giving it to the driver and the executors."""

import tempfile
import threading
import zipfile
from importlib.resources import files
from pathlib import Path
from typing import Any

import pyspark

from quickwood.export.platforms import Platform
from quickwood.model import Model

CLUSTER_TARGETS = ["x86_64-linux", "aarch64-linux"]

_lock = threading.Lock()
_loaders: dict[Any, Any] = {}  # One for a JVM, since Py4J cannot tell two classes of one name apart.


def shipped_scoring(model: Model, session: Any) -> Any:
    """Return a new `quickwood.spark.Scoring` for the model, in the driver's JVM."""
    name, context = f"model_{model.fingerprint}", session.sparkContext
    # Spark serves the file from here for as long as it runs, and then deletes the folder.
    jar = Path(pyspark.SparkFiles.getRootDirectory(), "quickwood", f"{name}.jar")
    with _lock:
        if not jar.exists():
            _export(model, jar, is_local=context._jsc.isLocal())
        if (gateway := context._gateway) not in _loaders:
            _loaders[gateway] = _loader_of(jar, context)
    session.sql(f'ADD JAR "{jar.as_uri()}"')
    scoring = _loaders[gateway].loadClass("quickwood.spark.Scoring").newInstance()
    scoring.setModel(name, str(jar))
    return scoring


def _loader_of(jar: Path, context: Any) -> Any:
    net = context._jvm.java.net
    urls = context._gateway.new_array(net.URL, 1)
    urls[0] = net.URL(jar.as_uri())
    return net.URLClassLoader(urls, context._jsc.getClass().getClassLoader())


def _export(model: Model, jar: Path, *, is_local: bool) -> None:
    targets = [Platform.named(None, None).triple, *([] if is_local else CLUSTER_TARGETS)]
    jar.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=jar.parent) as folder:
        model.export(folder, "java", name=jar.stem, target=targets, reasons=False)
        with zipfile.ZipFile(made := Path(folder, jar.name), "a") as archive:
            for it in (files(__package__) / "classes" / "quickwood" / "spark").iterdir():
                archive.writestr(f"quickwood/spark/{it.name}", it.read_bytes())
        made.rename(jar)

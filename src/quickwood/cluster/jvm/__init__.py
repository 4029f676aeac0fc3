"""Scoring inside Spark's JVM: the model's exported jar, with classes that give it batches of Spark's rows.

Those classes are committed in `classes/`, so that scoring needs no JDK. `make java` compiles them again.
"""

from quickwood.cluster.jvm.scoring import predict, require_support

__all__ = ["predict", "require_support"]

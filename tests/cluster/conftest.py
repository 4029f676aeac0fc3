from tests.cluster.spark import frame, spark  # noqa: F401

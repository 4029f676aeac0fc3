"""Native readers of the usual cells. They refuse nothing: for any other cell they return None, and Python
reads it or names it in an error. Their code is the same for every model, and is built at first use.
Only `lookup` is imported with quickwood.
"""

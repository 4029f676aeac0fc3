"""The Jinja templates that a package keeps in its `templates/` folder."""

from collections.abc import Callable
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jinja2 import Environment


def read_template(package: str, file_name: str) -> str:
    return (files(package) / "templates" / file_name).read_text("utf-8")


@cache
def environment(read: Callable[[str], str], finalize: Callable[[Any], Any] | None = None) -> "Environment":
    """Return an environment for source code, in which a line that holds only a tag leaves no trace.

    `read` returns a template's text, and `finalize` converts each value that is printed. Nothing is escaped,
    so a caller must first quote a user's text for the language at hand. A value is never read as a template.
    """
    import jinja2  # Only exports need it.

    return jinja2.Environment(
        loader=jinja2.FunctionLoader(read),
        undefined=jinja2.StrictUndefined,
        finalize=finalize,
        trim_blocks=True,
        keep_trailing_newline=True,
    )

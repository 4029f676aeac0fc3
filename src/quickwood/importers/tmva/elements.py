"""TMVA's XML as checked Python values."""

from collections.abc import Callable, Container
from typing import NoReturn, TypeVar
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np

from quickwood.errors import DamageError, ModelError
from quickwood.forest.arrays import expect
from quickwood.importers.document import require_known

Number = TypeVar("Number", int, float)


def parse(data: bytes) -> Element:
    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler = builder.data
    parser.StartDoctypeDeclHandler = _refuse_doctype  # Entities can be declared nowhere else.
    try:
        parser.Parse(data, True)
    except ModelError:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:  # The last two are for its encoding.
        raise DamageError(f"the XML is damaged or truncated: {error}") from None
    return builder.close()


def _refuse_doctype(*_: object) -> NoReturn:
    raise ModelError(
        "the XML has a DTD, which TMVA never writes; DTDs and entities are refused; "
        "pass the file as TMVA wrote it"
    )


def require_only(element: Element, attributes: Container[str], children: Container[str] = ()) -> None:
    require_known(element.attrib, attributes, f"a <{element.tag}>")
    require_known((child.tag for child in element), children, f"a <{element.tag}>")


def child_of(parent: Element, tag: str) -> Element:
    found = parent.findall(tag)
    expect(len(found) == 1, f"<{parent.tag}> has {len(found) or 'no'} <{tag}>")
    return found[0]


def members_of(group: Element, count_name: str) -> list[Element]:
    n_claimed = number(group, count_name, int)
    expect(n_claimed == len(group), f"<{group.tag}> claims {n_claimed} members but holds {len(group)}")
    return list(group)


def attribute(element: Element, name: str) -> str:
    if (text := element.get(name)) is None:
        raise DamageError(f"a <{element.tag}> has no {name!r}")
    return text


def number(element: Element, name: str, kind: Callable[[str], Number]) -> Number:
    text = attribute(element, name)
    try:
        value = kind(text)
    except ValueError:
        raise DamageError(
            f"{name!r} of a <{element.tag}> is {text[:40]!r}, not a number of its kind"
        ) from None
    expect(kind is float or abs(value) < 2**63, f"{name!r} of a <{element.tag}> is out of range")
    return value


def single(element: Element, name: str) -> np.float32:
    """TMVA holds every cut, leaf and boost weight as a float32, however many digits the file has."""
    value = np.float32(number(element, name, float))
    expect(np.isfinite(value), f"{name!r} of a <{element.tag}> is {value}, not a finite float32")
    return value

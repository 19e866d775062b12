"""Reads Maven's XML files, and restores a `pom.xml`'s test settings from the base."""

import re
from collections.abc import Collection, Iterator
from xml.etree.ElementTree import Element, ParseError, SubElement, canonicalize, tostring

from defusedxml.ElementTree import fromstring

_VERSION = re.compile(r"(?i).*version.*|revision|changelist")


def parse(text: str) -> Element:
    """Parse XML, and take the namespaces off its names. Raises `ValueError`."""
    try:
        root: Element = fromstring(text)
    except ParseError as error:
        raise ValueError("it is not XML") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    root.attrib = {key: value for key, value in root.attrib.items() if "}" not in key}
    return root


def parse_or_empty(text: str) -> Element:
    try:
        return parse(text)
    except ValueError:
        return Element("unreadable")


def to_canonical_xml(element: Element | None) -> str:
    """Return an element as text that its layout and comments do not change."""
    return "" if element is None else canonicalize(tostring(element, "unicode"), strip_text=True)


def iter_artifacts(pom: Element, kind: str) -> Iterator[tuple[str, str, str]]:
    """Yield the group, name and version of each element of a kind, such as `dependency`."""
    for element in pom.iterfind(kind):
        group, name, version = (
            element.findtext(e, "") for e in ("groupId", "artifactId", "version")
        )
        if match := re.fullmatch(r"\$\{([\w.-]+)\}", version):
            version = pom.findtext(f"properties/{match[1]}", version)
        yield group.strip(), name.strip(), version.strip()


def restore_settings(base: str, candidate: str, keys: Collection[str]) -> str | None:
    """`keys` are elements at the top. Among `properties`, versions stay the candidate's."""
    old, new = parse(base), parse(candidate)
    versions = [
        element for element in new.iterfind("properties/*") if _VERSION.fullmatch(element.tag)
    ]
    if not (
        edited := [key for key in keys if _list_settings(old, key) != _list_settings(new, key)]
    ):
        return None

    new[:] = [element for element in new if element.tag not in edited] + [
        e for e in old if e.tag in edited
    ]
    if (properties := new.find("properties")) is None:
        properties = SubElement(new, "properties")
    properties[:] = [e for e in properties if e.tag not in {v.tag for v in versions}] + versions
    return tostring(new, "unicode")


def _list_settings(pom: Element, key: str) -> list[str]:
    return [
        to_canonical_xml(element)
        for element in pom.iterfind(f"{key}/*")
        if not _VERSION.fullmatch(element.tag)
    ]

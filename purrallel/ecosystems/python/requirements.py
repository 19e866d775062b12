"""A Python project's declared requirements, and an environment's installed packages."""

import ast
import configparser
import contextlib
import re
from collections.abc import Collection, Iterable
from importlib import metadata
from pathlib import Path

from purrallel.ecosystems.files import Tree, get_table, to_list
from purrallel.ecosystems.python.parsing import parse_python

FILES = ("*requirements*.txt", "*requirements*.in", "requirements/*.txt", "*constraints*.txt")
_IN_SETUP = re.compile(r"(?i)requi(?!res_python)|^deps|depend|extras")


def normalize_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def parse_name(line: str) -> str:
    """Return the package that a requirement names, or "" for an option, a path or an address."""
    match = re.match(r"([A-Za-z0-9][\w.-]*)\s*($|[\[(<>=!~;@])", line)
    return normalize_name(match[1]) if match and not match[1].endswith((".whl", ".gz")) else ""


def read_requirements(tree: Tree) -> dict[str, list[str]]:
    """Return each list of requirements, under a name such as `extra test` or `file dev.txt`."""
    document = tree.toml("pyproject.toml")
    lists = {"main": get_table(document, "project").get("dependencies")}
    lists |= {
        f"extra {k}": v for k, v in get_table(document, "project", "optional-dependencies").items()
    }
    lists |= {f"group {k}": v for k, v in get_table(document, "dependency-groups").items()}
    groups = {
        key: [e for e in to_list(lines) if isinstance(e, str)] for key, lines in lists.items()
    }

    for path in tree.match_paths(*FILES):
        if path.count("/") <= 1 and not path.startswith("example"):
            groups[f"file {path}"] = _split_lines(tree.text(path))
    groups |= _parse_setup_cfg(tree.text("setup.cfg"))
    groups["setup.py"] = _parse_setup_py(tree.text("setup.py"))
    return {key: lines for key, lines in groups.items() if lines}


def list_active_groups(tree: Tree, installed_names: Collection[str]) -> list[str]:
    """Name the lists that are for development or tests, or whose packages are all installed."""
    return [
        key
        for key, lines in read_requirements(tree).items()
        if re.search(r" (dev|test)", key)
        or (installed_names and set(installed_names) >= set(map(parse_name, lines)))
    ]


def _split_lines(text: str) -> list[str]:
    text = re.sub(r"(?m)(^|\s)#.*|\s--hash[= ]\S+", "", re.sub(r"\\\r?\n", " ", text))
    return [line.strip() for line in text.splitlines() if line.strip()]


def _parse_setup_cfg(text: str) -> dict[str, list[str]]:
    settings = configparser.ConfigParser(interpolation=None)
    with contextlib.suppress(configparser.Error):
        settings.read_string(text)
    section = "options.extras_require"
    extras = settings[section] if settings.has_section(section) else {}
    lists = {f"setup.cfg {name}": extras[name] for name in extras}
    lists["setup.cfg"] = settings.get("options", "install_requires", fallback="")
    return {
        key: _split_lines(value) for key, value in lists.items() if not value.startswith("file:")
    }


def _parse_setup_py(text: str) -> list[str]:
    """Return the strings in lists with a name such as `install_requires`. Nothing is run."""
    try:
        nodes = list(ast.walk(parse_python(text)))
    except SyntaxError:  # The evidence names each changed file that cannot be parsed.
        return []
    named = [(node.arg or "", node.value) for node in nodes if isinstance(node, ast.keyword)]
    named += [(ast.unparse(e.targets[0]), e.value) for e in nodes if isinstance(e, ast.Assign)]
    return [
        item.value
        for name, value in named
        if _IN_SETUP.search(name) and name != "setup_requires"
        for inner in ast.walk(value)
        if isinstance(inner, ast.List | ast.Tuple)
        for item in inner.elts
        if isinstance(item, ast.Constant) and isinstance(item.value, str) and parse_name(item.value)
    ]


def list_installed(directories: Iterable[Path]) -> dict[str, metadata.PathDistribution]:
    """Return the packages in `directories` by normalized name, without reading their files."""
    dist_infos = (
        path for directory in directories for path in sorted(directory.glob("*.dist-info"))
    )
    return {
        normalize_name(e.name.partition("-")[0]): metadata.PathDistribution(e) for e in dist_infos
    }

"""Maven, on the submitter's local repository."""

import re
import shlex
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

from purrallel.ecosystems.files import Tree, hash_json, read_text
from purrallel.ecosystems.jvm import pom
from purrallel.ecosystems.jvm.build_tool import BuildTool
from purrallel.ecosystems.package_manager import NOT_A_PACKAGE, PackageContext
from purrallel.ecosystems.package_registries import extract_hosts, extract_paths, strip_credentials
from purrallel.models.packages import Package, PackageCache

_LOCAL = "~/.m2/repository"
_PROFILE_PARTS = ("id", "activation", "repositories", "pluginRepositories")


class Maven(BuildTool):
    name, program, user_directory = "maven", "mvn", ".m2"
    tools = frozenset({"mvn", "mvnw"})
    fetch_options = " -B --fail-never -Dmaven.test.failure.ignore -gs /tmp/proxy.xml"
    tool_markers = ("pom.xml",)
    manifests = ("pom.xml", ".mvn/*.xml", ".mvn/wrapper/*.properties")

    def get_install_inputs(self, tree: Tree) -> object:
        kinds = ("parent", ".//dependency", ".//plugin", ".//extension")
        poms = _parse_poms(tree)
        return sorted(
            {
                e
                for root in poms
                for kind in kinds
                for e in _list_external_artifacts(root, kind, poms)
            }
        )

    def inspect(self, context: PackageContext) -> Package:
        directories = [
            Path.home() / ".m2",
            *(home / "conf" for home in self.find_installations()[:1]),
        ]
        documents = [
            pom.parse_or_empty(read_text(directory / "settings.xml")) for directory in directories
        ]
        settings = strip_credentials(tostring(_remove_secrets(documents), "unicode"))

        words = [word for call in context.find_calls(self.tools) for word in call.arguments]
        options = " ".join([*words, context.tree.text(".mvn/maven.config")])
        override = re.search(r"maven\.repo\.local=(/\S+)", options)
        configured = (
            documents[0].findtext("localRepository", "").replace("${user.home}", str(Path.home()))
        )
        local = (
            override[1] if override else configured.strip() or str(Path.home() / ".m2/repository")
        )
        is_offline = re.search(r"(^|\s)(-o|--offline)\b", options) or "<offline>true" in settings

        poms = _parse_poms(context.tree)
        repositories = [
            pom.to_canonical_xml(e)
            for root in poms
            for e in root.findall(".//repository") + root.findall(".//pluginRepository")
        ]
        central = self.read_jar_member(
            "maven-model-builder*.jar", "org/apache/maven/model/pom-4.0.0.xml"
        )
        addresses = [
            url for text in (*repositories, *central) for url in re.findall("<url>(.*?)<", text)
        ]
        is_ready = is_offline or _has_test_dependencies(Path(local), poms)
        package = Package(
            ecosystem=self.name,
            folder=context.directory,
            installed=hash_json(self.get_install_inputs(context.tree)) if is_ready else None,
            home_files={".m2/settings.xml": settings},
            shown=extract_paths(re.findall("<url>(file:.*?)<", settings)),
            depots=(
                PackageCache(path=local if override else _LOCAL, source=local, lent=True),
                PackageCache(
                    path="~/.m2/wrapper", source=str(Path.home() / ".m2/wrapper"), lent=True
                ),
            ),
            hosts=extract_hosts(settings, *addresses),
        )
        return self.with_java(context, package)

    def detect_test_command(self, context: PackageContext) -> str | None:
        has_tests = any("src/test/" in path for path in context.tree.paths)
        if has_tests or "<testSourceDirectory>" in context.tree.text("pom.xml"):
            return shlex.join([self.get_launcher(context), "-B", "test"])
        return None


def _parse_poms(tree: Tree) -> list[Element]:
    paths = (path for path in tree.match_paths("pom.xml") if not NOT_A_PACKAGE.search(path))
    return [pom.parse_or_empty(tree.text(path)) for path in paths]


def _list_external_artifacts(
    root: Element, kind: str, poms: list[Element]
) -> list[tuple[str, str, str]]:
    """Return the artifacts of a kind that one POM names, apart from the project's own modules."""
    modules = {module.findtext("artifactId", "").strip() for module in poms}
    return [artifact for artifact in pom.iter_artifacts(root, kind) if artifact[1] not in modules]


def _has_test_dependencies(local: Path, poms: list[Element]) -> bool:
    """Check only the direct dependencies and the test runner. Asking Maven would need a build."""
    required = [
        e for root in poms for e in _list_external_artifacts(root, "dependencies/dependency", poms)
    ]
    directories = [
        local / group.replace(".", "/") / name / ("" if re.search(r"[$,]", version) else version)
        for group, name, version in required
        if "$" not in group + name
    ]
    return all(map(Path.is_dir, [*directories, local / "org/apache/maven/surefire"]))


def _remove_secrets(settings: list[Element]) -> Element:
    """Copy only the repository settings. Maven rejects artifacts cached from another repository."""
    result = Element("settings")
    result.extend(settings[0].findall("offline"))
    for name in ("mirrors", "profiles", "activeProfiles"):
        SubElement(result, name).extend(
            e for document in settings for e in document.findall(f"{name}/*")
        )
    for profile in result.findall("profiles/profile"):
        profile[:] = [child for child in profile if child.tag in _PROFILE_PARTS]
    return result

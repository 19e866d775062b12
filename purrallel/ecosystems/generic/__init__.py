"""What belongs to no one ecosystem: the shell and its wrappers, make, CI files, TAP and JUnit."""

from functools import partial

from purrallel.ecosystems.ecosystem import Ecosystem, Launcher, ToolchainRules
from purrallel.ecosystems.generic.tasks import detect_checks

_wrapper = partial(Launcher, is_wrapper=True)

ECOSYSTEM = Ecosystem(
    check_rules=f"{__name__}.checks:RULES",
    detect_checks=detect_checks,
    launchers=(
        Launcher(
            "(ba|da|z|k)?sh",
            flags="[-+][a-z]+",
            value_options="[-+][a-z]*[oO]",
            command="-[a-z]*c",
            no_script="-",
            is_interpreter=True,
        ),
        Launcher(r"\.|source", is_interpreter=True),
        Launcher(
            "ruby|perl|php",
            flags="-w",
            value_options="-[Ir]",
            no_script="-[ce]?",
            is_interpreter=True,
        ),
        Launcher("bundle", ("exec",)),
        Launcher("mise", ("exec|x",), flags="--", cwd="-C|--cd", command="-c|--command"),
        Launcher("direnv", ("exec", ".+")),
        _wrapper("env", flags="-i?", value_options="-u|--unset", cwd="-C|--chdir"),
        _wrapper("exec|nohup|time", flags="-[pv]"),
        _wrapper("nice", flags=r"-n?\d+", value_options="-n"),
        _wrapper("timeout", (r"[\d.$].*",), value_options="-[sk]|--signal|--kill-after"),
        _wrapper("xargs", flags="-[0rt]+|-[InP].+", value_options="-[InP]"),
        _wrapper("xvfb-run", flags="-a|--auto-servernum", value_options="-[ns]"),
    ),
    toolchain=ToolchainRules(
        temporary_files=("*.log", "~/.cache", "~/.config"), generated=("*.lock",)
    ),
)

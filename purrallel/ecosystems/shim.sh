#!/bin/sh
# The start of every shim: a script that stands first on a check's PATH under a program's name.
name=${0##*/}
hooks=${0%/bin/*}
real=
set -f
IFS=:
for folder in $PATH; do
    if [ -z "$real" ] && [ "$folder" != "${0%/*}" ] && [ -f "$folder/$name" ]; then
        real=$folder/$name
    fi
done
unset IFS

case " $PURRALLEL_SKIPPED " in *" $name "*) exit 0 ;; esac
if [ -z "$real" ]; then
    echo "$name: not found" >&2
    exit 127
fi

# `restore NAME SEPARATOR` adds our part to a variable again, where the check has set it anew.
restore() {
    eval "ours=\$PURRALLEL_$1 theirs=\$$1"
    case $theirs in *"$ours"*) ;; *) export "$1=$ours${theirs:+$2$theirs}" ;; esac
}

# A runner that a build or a test starts does not report.
wants_report() {
    [ -n "$PURRALLEL_REPORTS" ] && [ -z "$PURRALLEL_NESTED$PYTEST_CURRENT_TEST" ]
}

# Reports that this run leaves out tests that are not selected.
say_selected() {
    echo '{"selected": true}' >>"$PURRALLEL_REPORTS/shims.jsonl"
}

# Reports the runner's command and working directory. Characters that JSON escapes become spaces.
say_started() {
    directory=${PWD#"$PURRALLEL_CHECKOUT"}
    to_json() { printf %s "$1" | tr '"\\\000-\037' ' '; }
    printf '{"started": ["%s", "%s"]}\n' "$(to_json "$name $*")" "$(to_json "${directory#/}")" \
        >>"$PURRALLEL_REPORTS/shims.jsonl"
}

# Calls `run`, keeps its output among the reports, prints it through `show`, and exits as it did.
record() {
    export PURRALLEL_NESTED=1
    log=$(mktemp "$PURRALLEL_REPORTS/$name.XXXXXX")
    code=$({ { run "$@" 3>&- 4>&-; echo $? >&3; } | tee "$log" | show >&4; } 3>&1)
    exit "${code:-1}"
} 4>&1

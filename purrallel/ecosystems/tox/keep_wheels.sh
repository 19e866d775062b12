# `keep_wheels.sh FOLDER REQUIREMENT...` keeps a wheel of each package in the folder's environments,
# and of the requirements. One that cannot be had is no error: the check says so, if it needs it.
folder=$1
shift

keep() {
    "$python" -m pip wheel --quiet --wheel-dir /purrallel/wheels "$@"
}

for python in "$folder"/*/bin/python; do
    got=$("$python" -m pip freeze --exclude-editable | grep ==)
    [ -z "$got" ] || keep --no-deps $got || for each in $got; do keep --no-deps "$each"; done
    # The project is built once for each version of Python, and not for each environment.
    version=$("$python" -V)
    case $built in *"$version,"*) continue ;; esac
    keep "$@" || for each; do keep "$each"; done
    built="$built$version,"
done 2>/dev/null
exit 0

# Makes pnpm, Yarn 1 and Bun run a script in every package of a workspace, also after a failure.
wants_report || exec "$real" "$@"

case "$name $* " in
"bun run"*" --sequential "* | "bun run"*" --parallel "*)
    shift
    set -- run --no-exit-on-error "$@" ;;
bun*" --sequential "* | bun*" --parallel "*)
    case $1 in -*) set -- --no-exit-on-error "$@" ;; esac ;;
pnpm*" -r "* | pnpm*" --recursive "* | pnpm*" --parallel "* | "pnpm recursive "* | \
    pnpm*" -F"* | pnpm*" --filter"* | yarn*" workspaces run "*)
    # Without `bail`, pnpm still skips the dependents of a failed package. Yarn has no such option.
    [ "$name" = yarn ] || export npm_config_bail=false pnpm_config_bail=false
    exit_code_file=$(mktemp)
    PURRALLEL_EXIT_CODE_FILE=$exit_code_file "$real" "$@" || exit
    exit_code=$(cat "$exit_code_file")
    exit "${exit_code:-0}" ;;
esac

#!/bin/sh
# The shell for package scripts. A package manager puts node_modules/.bin before the shims.
PATH=${0%/*}/bin:$PATH
[ -n "$PURRALLEL_EXIT_CODE_FILE" ] || exec /bin/sh "$@"

# In a workspace run, a failure's exit code goes to a file, so that dependent packages still run.
exit_code_file=$PURRALLEL_EXIT_CODE_FILE
unset PURRALLEL_EXIT_CODE_FILE
/bin/sh "$@" && exit
exit_code=$?
echo $exit_code >"$exit_code_file"
echo "The script failed with exit code $exit_code. Continuing with the other packages." >&2

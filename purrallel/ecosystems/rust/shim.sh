# Makes `cargo test` run every test and name each, and keeps what it prints.

# Whether `word` is one of the command's own filters, and not an option or an option's value.
is_filter() {
    case $word in -*) return 1 ;; esac
    case $previous in
    -[pjFZ] | --package | --exclude | --features | --bin | --example | --test | --bench) ;;
    --target* | --*-path | --profile | --jobs | --color | --config | --*format) ;;
    --test-threads | --skip | --logfile | --shuffle-seed) ;;
    *) return 0 ;;
    esac
    case $previous in *=*) return 0 ;; *) return 1 ;; esac
}

case "$* " in
*" --no-run "* | *" --list "*) ;;
"test "* | "t "* | [+-]*" test "*)
    wants_report || exec "$real" "$@"
    say_started "$@"
    run() { "$real" "$@" 2>&1; }
    show() { cat; }
    selected=$hooks/cargo-filters
    case " $* " in *" --exact "*) selected= ;; *" -- "*) dashes= ;; *) dashes=-- ;; esac

    asked= previous= own=
    for word; do
        shift
        case $asked$word in
        test | t) set -- "$@" test --no-fail-fast && asked=. ;;
        -q | --quiet | .-q | .--quiet | .--no-fail-fast | .--nocapture | .--no-capture) ;;
        *) if [ -f "$selected" ] && [ -n "$asked" ] && is_filter; then
            own="$own $word"
        else
            set -- "$@" "$word"
        fi ;;
        esac
        previous=$word
    done

    # More filters would add to the command's own. So ours replace them, if each contains one.
    if [ -n "$own" ] && grep -qvF "$(printf '%s\n' $own)" "$selected"; then
        set -- "$@" $dashes $own
    elif [ -f "$selected" ]; then
        say_selected
        [ -s "$selected" ] || exit 0
        set -- "$@" $dashes $(cat "$selected")
    fi
    export CARGO_TERM_QUIET=false
    record "$@" ;;
esac

# Adds -json to `go test`, and prints its events as the text that Go would have printed.

# Prints the options that leave only the selected tests. A second -run would replace the command's.
filter() {
    [ -f "$hooks/go-run" ] || return 0
    case " $GOFLAGS $* " in
    *[-.]run[\ =]*[-.]skip[\ =]* | *[-.]skip[\ =]*[-.]run[\ =]*) ;;
    *[-.]run[\ =]*) [ -s "$hooks/go-skip" ] && echo "-skip=^($(paste -sd'|' "$hooks/go-skip"))\$" ;;
    *) echo "-run=^($(paste -sd'|' "$hooks/go-run"))\$" ;;
    esac
}

# Prints the selected packages among those of a pattern, so that no other is built.
packages() {
    "$real" list -e "$1" 2>/dev/null | grep -Fxf "$hooks/go-packages" || echo "$1"
}

case "$* " in
*" -c "* | *" -list"[\ =]* | *" --list "*) ;;
"test "* | "-C "*" test "*)
    wants_report || exec "$real" "$@"
    say_started "$@"
    run() { "$real" "$@"; }
    noise='/"Output":"\(=== \| *--- PASS\)/d'
    case " $* " in *" -v "*) noise= ;; esac
    show() {
        sed -n -e "$noise" -e '/^{/!p' -e 's/\\"/"/g' -e 's/\\t/  /g' \
            -e 's/^{.*"Output":"\(.*\)\\n"[,}].*/\1/p'
    }
    case " $* " in *" -json "*) show() { cat; } ;; esac
    if [ -f "$hooks/go-packages" ]; then
        say_selected
        [ -s "$hooks/go-packages" ] || exit 0
    fi
    case " $* " in *" -C"[\ =]*) narrows= ;; *) narrows=$hooks/go-packages ;; esac

    asked= previous= only=$(filter "$@")
    for word; do
        shift
        case $asked$word in
        test) set -- "$@" test -json -count=1 -failfast=false $only && asked=. ;;
        .-failfast | .--failfast | .-failfast=* | .-test.failfast) ;;
        .[!-]*...) if [ -f "$narrows" ] && [ "${previous##*-}" != coverpkg ]; then
            set -- "$@" $(packages "$word")
        else
            set -- "$@" "$word"
        fi ;;
        *) set -- "$@" "$word" ;;
        esac
        previous=$word
    done
    record "$@" ;;
esac

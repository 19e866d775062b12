# Makes CTest run every test and name each, and keeps what it prints.
case " $* " in
*" -N "* | *" --show-only"* | *" --version "* | *" --help"*) ;;
*)
    wants_report || exec "$real" "$@"
    run() { "$real" "$@" 2>&1; }
    show() { cat; }
    for word; do
        shift
        case $word in
        --stop-on-failure | -Q | --quiet | --progress) ;;
        *) set -- "$@" "$word" ;;
        esac
    done
    record "$@" ;;
esac

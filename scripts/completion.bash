# shellcheck shell=bash
# Completion for gpucap, gpucapd and gpucapctl. Each program lists its own options and commands, a
# line each, with a tab before the kind of value that it takes.

_gpucap_offer() {
    local choice
    for choice in "${@:2}"; do
        [[ $choice != "$1"* ]] || COMPREPLY+=("$choice")
    done
}

_gpucap_offer_value() {
    local word=$1 kind=$2 choices=()
    case $kind in
    FILE | PATH | CAPTURE) compopt -o default -o bashdefault 2>/dev/null ;;
    DEVICE) choices=(/sys/class/net/*/) choices=("${choices[@]%/}") choices=("${choices[@]##*/}" any) ;;
    TYPE) choices=(EN10MB LINUX_SLL LINUX_SLL2 RAW IEEE802_11 IEEE802_11_RADIO) ;;
    USER) mapfile -t choices < <(compgen -u) ;;
    PROGRAM) mapfile -t choices < <(compgen -c -- "$word") ;;
    *'|'*) IFS='|' read -ra choices <<<"$kind" ;;
    esac
    _gpucap_offer "$word" "${choices[@]}"
}

_gpucap() {
    local word=${COMP_WORDS[COMP_CWORD]} at=$((COMP_CWORD - 1)) name kind options=() commands=()
    local -A kinds=()
    COMPREPLY=()
    while IFS=$'\t' read -r name kind; do
        kinds[$name]=$kind
        if [[ $name == -* ]]; then options+=("$name"); else commands+=("$name"); fi
    done < <("${COMP_WORDS[0]/#\~\//$HOME/}" --list-options 2>/dev/null)

    # Bash makes three words of --option=value, of NAME=FILE and of xdp:eth1.
    if [[ $word == [=:] ]]; then word=; elif [[ ${COMP_WORDS[at]} == [=:] ]]; then at=$((at - 1)); fi
    local before=${COMP_WORDS[at]} further=${COMP_WORDS[at > 0 ? at - 1 : 0]}
    # In -nni, the value is for the last letter.
    [[ $before != -[^-]?* ]] || before=-${before: -1}
    if [[ $before == *[\<\>] || ($further == -* && ${kinds[$further]:-}${COMP_WORDS[at + 1]} == NAME=FILE=) ]]; then
        _gpucap_offer_value "$word" FILE
    elif [[ $before${COMP_WORDS[at + 1]} == xdp: ]]; then
        _gpucap_offer_value "$word" DEVICE
    elif [[ -n $before && -n ${kinds[$before]:-} && ($before == -* || $word != -*) ]]; then
        _gpucap_offer_value "$word" "${kinds[$before]}"
    elif [[ $word == -* ]]; then
        _gpucap_offer "$word" "${options[@]}"
    else
        for name in "${commands[@]}"; do
            [[ " ${COMP_WORDS[*]:1:COMP_CWORD-1} " != *" $name "* ]] || return 0
        done
        _gpucap_offer "$word" "${commands[@]}"
    fi
    return 0
}

complete -F _gpucap gpucap gpucapd gpucapctl

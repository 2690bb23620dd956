# shellcheck shell=bash
# Completion for each of paddle-dp's programs, under whose name this file is installed. It reads their --help.

_paddle_dp() {
  local cur prev words cword split help i
  _init_completion -s -n : || return
  help=$("${1/#\~/$HOME}" --help 2>/dev/null)

  # The launcher's first word that is neither a flag nor a flag's value starts the command of the ranks.
  if [[ ${1##*/} == paddle-launch ]]; then
    for ((i = 1; i <= cword; i++)); do
      if [[ $(_paddle_dp_value "${words[i]}") ]]; then
        ((i += 1))
      elif [[ ${words[i]} != -* && ${words[i]} != @(true|false) ]]; then
        _command_offset "$(_paddle_dp_offset "$i")"
        return
      fi
    done
  fi

  local value choices
  value=$(_paddle_dp_value "$prev")
  if [[ $value =~ \{([^}]*)\} ]]; then
    choices=${BASH_REMATCH[1]//,/ }
  elif [[ $value ]]; then
    _filedir
    return
  elif $split; then
    return
  elif [[ $cur == -* ]]; then
    choices=$(grep -oE '^ {1,12}-[^ ]*(, +-[^ ]*)*' <<<"$help" | grep -oE -- '--[a-z][a-z0-9_-]*')
  else
    choices=$(sed -nE 's/^ +[a-z]+ [A-Z]+:\{([^}]*)\}.*/\1/p' <<<"$help" | tr , ' ')
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$cur")
}

# Prints what the caller's $help says that a flag takes, such as N or TEXT:{mlp,cnn}; for a switch, nothing.
_paddle_dp_value() {
  [[ $1 =~ ^--[a-z0-9_-]+$ ]] || return 0
  local name=${1#--}
  sed -nE "s/^ +(-[^ ,]*, *)*--${name//[-_]/[-_]}(, *-[^ ,]*)* ([A-Z]+([^a-z ][^ ]*)?)( .*)?$/\3/p" <<<"$help"
}

# Prints where the caller's word number $1 starts in COMP_WORDS, which is also cut at = and :.
_paddle_dp_offset() {
  local IFS='' offset=0
  local before="${words[*]:0:$1}"
  while [[ ${COMP_WORDS[*]:0:offset} != "$before" ]] && ((offset < COMP_CWORD)); do ((offset += 1)); done
  echo "$offset"
}

complete -F _paddle_dp "${BASH_SOURCE[0]##*/}"

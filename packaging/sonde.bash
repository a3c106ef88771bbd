# shellcheck shell=bash
# Completion for sonde, which itself says what may follow. It needs bash-completion.
# shellcheck disable=SC2034 # _init_completion sets prev

_sonde() {
	local cur prev words cword kind skip candidates
	_init_completion -n =: || return

	local program=${words[0]/#\~\//$HOME/}
	{ read -r kind skip && mapfile -t candidates; } \
		< <("$program" --complete "${words[@]:1:cword-1}" "$cur" 2>/dev/null) || return
	if [[ $kind == command ]]; then
		# The offset is among bash's own words, which also break at "=" and ":".
		local before offset=0
		printf -v before %s "${words[@]:0:skip}"
		while [[ $before ]] && ((offset < COMP_CWORD)); do
			before=${before#"${COMP_WORDS[offset++]}"}
		done
		_command_offset "$offset"
		return
	fi

	local whole=$cur
	cur=${whole:skip}
	case $kind in
	files) _filedir ;;
	directories) _filedir -d ;;
	programs) mapfile -t COMPREPLY < <(compgen -c -- "$cur") ;;
	users) mapfile -t COMPREPLY < <(compgen -u -- "$cur") ;;
	pids) mapfile -t COMPREPLY < <(cd /proc && compgen -G "${cur:-[0-9]}*") ;;
	esac
	COMPREPLY+=("${candidates[@]%%$'\t'*}")

	# Bash replaces only what follows the last character at which it breaks words.
	local kept=${whole%"${whole##*["${COMP_WORDBREAKS//[^=:]/}"]}"}
	COMPREPLY=("${COMPREPLY[@]/#/"${whole:0:skip}"}")
	COMPREPLY=("${COMPREPLY[@]#"$kept"}")
}

complete -F _sonde sonde

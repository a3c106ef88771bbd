#compdef sonde
# Completion for sonde, which itself says what may follow.

local -a lines candidates expl
local kind skip line
lines=("${(@f)$(${~${(Q)words[1]}} --complete "${(@Q)words[2,CURRENT-1]}" "${(Q)PREFIX}" 2>/dev/null)}")
read -r kind skip <<<$lines[1]

if [[ $kind == command ]]; then
	shift $skip words
	(( CURRENT -= skip ))
	_normal
	return
fi

(( skip )) && compset -p $skip
for line in $lines[2,-1]; do
	candidates+=("${${line%%$'\t'*}//:/\\:}${${line#*$'\t'}:+:${line#*$'\t'}}")
done
(( $#candidates )) && _describe sonde candidates
case $kind in
files) _files ;;
directories) _files -/ ;;
programs) _command_names -e ;;
users) _users ;;
pids) _pids ;;
esac
(( compstate[nmatches] ))

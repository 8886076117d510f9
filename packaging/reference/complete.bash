# Completes dowse and cargo-dowse, with the helpers of bash-completion.
# shellcheck shell=bash disable=SC2154

_dowse_offer() {
	mapfile -t COMPREPLY < <(compgen -W "$1" -- "$cur")
}

_dowse_value() {
	case $1 in
	TEXT) ;;
	FILE) _filedir ;;
	FOLDER) _filedir -d ;;
	PID) _pids ;;
	COMMAND)
		compopt -o filenames
		mapfile -t COMPREPLY < <(compgen -c -- "$cur")
		;;
	*) _dowse_offer "$1" ;;
	esac
}

# Hands the line, from words[$1] on, to the completion of the command that starts there.
_dowse_delegate() {
	local i seen=0
	# COMP_WORDS is also split at = and :, so its index is another. Count the characters that come before.
	local before
	printf -v before %s "${words[@]:0:$1}"
	for ((i = 0; seen < ${#before}; i++)); do
		((seen += ${#COMP_WORDS[i]}))
	done
	_command_offset "$i"
}

_dowse() {
	local cur prev words cword flags optional runs i=1
	local -A kinds
	_init_completion -n =: || return

	if [[ ${words[0]} == *cargo-dowse && $cword == 1 && $cur != -* ]]; then
		_dowse_offer "$_dowse_tools"
		return
	elif [[ ${words[0]} == *cargo-dowse && " $_dowse_tools " == *" ${words[1]} "* ]]; then
		_dowse_look_up "cargo-dowse-${words[i++]}"
	elif [[ ${words[0]} == *cargo-dowse ]]; then
		_dowse_look_up cargo-dowse
	elif ((cword == 1)) && [[ $cur != -* ]]; then
		_dowse_offer "$_dowse_subcommands"
		return
	elif [[ " $_dowse_subcommands " == *" ${words[1]} "* ]]; then
		_dowse_look_up "dowse-${words[i++]}"
	else
		_dowse_look_up dowse
	fi

	for (( ; i <= cword; i++)); do
		local word=${words[i]}
		# In a bundle such as -qs, only the last letter can take the next word.
		[[ $word =~ ^-[a-zA-Z]{2,}$ ]] && word=-${word: -1}
		if [[ $word != -* && $runs == operands ]]; then
			_dowse_delegate "$i"
			return
		elif ((i == cword)); then
			break
		elif [[ $word == -- ]]; then
			if [[ $runs ]]; then _dowse_delegate $((i + 1)); else _filedir; fi
			return
		elif [[ $word == -* && ${kinds[$word]-} && " $optional " != *" $word "* ]] && ((++i == cword)); then
			_dowse_value "${kinds[$word]}"
			return
		fi
	done

	if [[ $cur == --*=* ]]; then
		prev=${cur%%=*} cur=${cur#*=}
		_dowse_value "${kinds[$prev]-TEXT}"
	elif [[ $cur == -* ]]; then
		_dowse_offer "$flags"
	else
		_filedir
	fi
}

complete -F _dowse dowse cargo-dowse

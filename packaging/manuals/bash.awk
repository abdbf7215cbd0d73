# Writes the completion for bash.

function put_command(c,    o, all) {
	print "\t" name[c] ")\n\t\tcase $previous in"
	for (o = 1; o <= options[c]; o++) {
		all = all " " spellings(c, o, " ")
		if (takes[c, o] != "")
			print "\t\t" spellings(c, o, "|") ") " \
			      (takes[c, o] == "file" ? "kind=-f" : takes[c, o] == "folder" ? "kind=-d" : "words='" choices[c, o] "'") " ;;"
	}
	print "\t\t*)\n\t\t\tif [[ $current == -* ]]; then\n\t\t\t\twords='" trimmed(all) "'"
	if (verbs[c] != "")
		print "\t\t\telif ((COMP_CWORD == 2)); then\n\t\t\t\twords='" verbs[c] "'"
	print "\t\t\telse\n\t\t\t\tkind=-f\n\t\t\tfi ;;\n\t\tesac ;;"
}

END {
	for (c = 1; c <= commands; c++)
		names = names name[c] " "
	print "_warpguard() {"
	print "\tlocal current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD-1]} command=${COMP_WORDS[1]}"
	print "\tlocal words= kind= i"
	print "\t[[ $current != = ]] || current="
	print "\t[[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD-2]}"
	print "\t((COMP_CWORD > 1)) || command="
	print "\tfor ((i = 2; i < COMP_CWORD; i++)); do"
	print "\t\t[[ ${COMP_WORDS[i]} != -- ]] || command=--"
	print "\tdone"
	print "\tcase $command in"
	print "\t'') words='" names "--help --version' ;;"
	print "\t--) [[ $previous == -- ]] && kind=-cf || kind=-f ;;"
	for (c = 1; c <= commands; c++)
		put_command(c)
	print "\tesac"
	print "\t[[ -z $kind ]] || compopt -o filenames 2>/dev/null"
	print "\tmapfile -t COMPREPLY < <(compgen $kind -W \"$words\" -- \"$current\")"
	print "}\ncomplete -F _warpguard warpguard"
}

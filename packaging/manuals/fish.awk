# Writes the completion for fish.

function described(description) {
	return description == "" ? "" : " -d " quoted(description)
}

function put_option(c, o,    line) {
	line = "complete -c warpguard -n '__warpguard_is " name[c] "'"
	if (short[c, o] != "")
		line = line " -s " substr(short[c, o], 2)
	if (long[c, o] != "")
		line = line " -l " substr(long[c, o], 3)
	if (takes[c, o] == "file")
		line = line " -r -F"
	else if (takes[c, o] != "")
		line = line " -x -a " quoted(takes[c, o] == "folder" ? "(__fish_complete_directories)" : choices[c, o])
	print line described(about[c, o])
}

END {
	print "function __warpguard_is\n\tset -l words (commandline -opc)"
	print "\ttest \"$words[2]\" = \"$argv[1]\"; and not contains -- -- $words\nend\n"
	print "complete -c warpguard -n '__warpguard_is' -l help -l version"
	print "complete -c warpguard -n 'string match -q -- -- (commandline -opc)[-1]' -a '(__fish_complete_command)'"
	for (c = 1; c <= commands; c++) {
		print "complete -c warpguard -n '__warpguard_is' -f -a " name[c] described(summary[c])
		if (verbs[c] != "")
			print "complete -c warpguard -n '__warpguard_is " name[c] "; and test (count (commandline -opc)) = 2'" \
			      " -f -a '" verbs[c] "'"
		for (o = 1; o <= options[c]; o++)
			put_option(c, o)
	}
}

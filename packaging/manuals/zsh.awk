# Writes the completion for zsh.

function put_option(c, o, spelling,    description, action) {
	description = about[c, o]
	gsub(/[][\\]/, "\\\\&", description)
	action = takes[c, o] == "file" ? "_files" : takes[c, o] == "folder" ? "_files -/" : \
	         choices[c, o] != "" ? "(" choices[c, o] ")" : " "
	if (takes[c, o] == "")
		print "\t\t" quoted(spelling "[" description "]") " \\"
	else
		print "\t\t" quoted("*" spelling (spelling ~ /^--/ ? "=" : "+") "[" description "]:value:" action) " \\"
}

END {
	print "#compdef warpguard\n\nlocal -a subcommands=("
	for (c = 1; c <= commands; c++)
		print "\t" quoted(name[c] ":" summary[c])
	print ")\nif ((CURRENT == 2)); then\n\t_describe command subcommands\n\treturn\nfi"
	print "shift words\n((CURRENT--))\nlocal -i dashes=${words[(i)--]}\ncase $words[1] in"
	for (c = 1; c <= commands; c++) {
		print name[c] ")"
		if (wraps[c])
			print "\tif ((dashes < CURRENT)); then\n\t\tshift dashes words\n\t\t((CURRENT -= dashes))\n\t\t_normal\n\t\treturn\n\tfi"
		print "\t_arguments -S \\"
		for (o = 1; o <= options[c]; o++) {
			if (short[c, o] != "")
				put_option(c, o, short[c, o])
			if (long[c, o] != "")
				put_option(c, o, long[c, o])
		}
		if (verbs[c] != "")
			print "\t\t'1:action:(" verbs[c] ")' \\"
		print "\t\t'*:file:_files' ;;"
	}
	print "esac"
}

# Reads each command's --help, which follows a line "@ NAME SUMMARY". For command c, from 1 to `commands`:
#   name[c], summary[c], verbs[c], and wraps[c] if it takes "-- COMMAND"
#   synopsis[c, 1..synopses[c]]
#   term[c, 1..blocks[c]] and text[...]: list items, and paragraphs, which have no term
#   long[c, 1..options[c]], short[...], about[...], choices[...], and takes[...]: "", "file", "folder" or "word"

function trimmed(string) {
	gsub(/^ +| +$/, "", string)
	return string
}

# `label` is such as "-o, --output FILE". An option that is listed again gains choices.
function add_option(c, label, description,    words, count, i, l, s, value, o) {
	count = split(label, words, /,? /)
	for (i = 1; i <= count; i++) {
		if (words[i] ~ /^--/)
			l = words[i]
		else if (words[i] ~ /^-/)
			s = words[i]
		else if (value == "")
			value = words[i]
	}
	sub(/\[.*/, "", l)
	o = l != "" ? known[c, l] : known[c, s]
	if (!o) {
		o = known[c, l] = known[c, s] = ++options[c]
		long[c, o] = l
		short[c, o] = s
		about[c, o] = description
		if (value != "")
			takes[c, o] = value ~ /^DIR/ ? "folder" : value ~ /^(FILE|PATH|NAME|SOCKET|OUTPUT)/ ? "file" : "word"
	}
	if (value ~ /^[a-z][a-z|-]*$/)
		choices[c, o] = joined(choices[c, o], value)
}

# Adds those of the alternatives "a|b" that the list "b c" lacks.
function joined(list, alternatives,    words, count, i) {
	count = split(alternatives, words, "|")
	for (i = 1; i <= count; i++)
		if (!index(" " list " ", " " words[i] " "))
			list = trimmed(list " " words[i])
	return list
}

# Some commands name their options only here.
function read_synopsis(c, line,    words, count, i, label) {
	wraps[c] += line ~ /-- COMMAND/
	count = split(line, words, " ")
	if (words[3] ~ /^[a-z]/)
		verbs[c] = joined(verbs[c], words[3])
	for (i = 3; i <= count; i++) {
		if (words[i] !~ /^\[?--?[a-z]/)
			continue
		label = words[i] (words[i] ~ /\]/ || words[i + 1] ~ /^[[-]/ ? "" : " " words[i + 1])
		gsub(/^\[|\](\.\.\.)?$/, "", label)
		add_option(c, label, "")
	}
}

function spellings(c, o, joint) {
	return short[c, o] (short[c, o] != "" && long[c, o] != "" ? joint : "") long[c, o]
}

# For zsh and fish alike.
function quoted(string) {
	gsub(/'/, "'\"'\"'", string)
	return "'" string "'"
}

/^@ / {
	c = ++commands
	name[c] = $2
	summary[c] = substr($0, length($2) + 4)
	state = "synopsis"
	next
}

/^$/ {
	state = ""
	next
}

state == "synopsis" {
	sub(/^usage:/, "")
	synopses[c] += $1 == "warpguard"
	synopsis[c, synopses[c]] = trimmed(synopsis[c, synopses[c]] " " trimmed($0))
	next
}

/^  [^ ]/ {
	$0 = substr($0, 3) "  "
	term[c, ++blocks[c]] = substr($0, 1, index($0, "  ") - 1)
	text[c, blocks[c]] = trimmed(substr($0, index($0, "  ")))
	state = "item"
	next
}

{
	if (state == "" || /^Exit/ || (state == "item" && !/^ /)) {
		blocks[c]++
		state = "paragraph"
	}
	text[c, blocks[c]] = trimmed(text[c, blocks[c]] " " trimmed($0))
}

END {
	for (c = 1; c <= commands; c++) {
		for (b = 1; b <= blocks[c]; b++)
			if (term[c, b] ~ /^-/)
				add_option(c, term[c, b], text[c, b])
		for (b = 1; b <= synopses[c]; b++)
			read_synopsis(c, synopsis[c, b])
		add_option(c, "-h, --help", "show the options")
	}
}

# Writes warpguard.1, and a page for each command, into $FOLDER.

function put(line) {
	print line >page
}

function escaped(string,    i, character, result) {
	for (i = 1; i <= length(string); i++) {
		character = substr(string, i, 1)
		result = result (character == "\\" ? "\\e" : character == "-" ? "\\-" : character == "'" ? "\\(aq" : character)
	}
	return "\\&" result
}

function begin_page(title, purpose) {
	page = ENVIRON["FOLDER"] "/" title ".1"
	put(".TH " toupper(title) " 1 \"\" \"" ENVIRON["VERSION"] "\" \"WarpGuard Manual\"\n.nh\n.ad l")
	put(".SH NAME\n" title " \\- " substr(escaped(purpose), 3) "\n.SH SYNOPSIS")
}

function end_page(references) {
	put(".SH SEE ALSO\n" references "\n.PP\nThe full manual is in share/doc/warpguard, under the installation's prefix.")
	close(page)
}

function put_item(label, description) {
	put(".TP\n\\fB" escaped(label) "\\fR\n" escaped(description))
}

function put_blocks(c,    b, heading, wanted, words) {
	for (b = 1; b <= blocks[c]; b++) {
		words = text[c, b]
		wanted = heading == "" ? "DESCRIPTION" : heading
		if (term[c, b] ~ /^-/)
			wanted = "OPTIONS"
		if (sub(/^Exit( status)?: /, "", words))
			wanted = "EXIT STATUS"
		if (wanted != heading)
			put(".SH " wanted)
		else if (term[c, b] == "")
			put(".PP")
		heading = wanted
		if (term[c, b] != "")
			put_item(term[c, b], words)
		else
			put(escaped(words))
	}
}

END {
	for (c = 1; c <= commands; c++) {
		begin_page("warpguard-" name[c], summary[c])
		for (s = 1; s <= synopses[c]; s++)
			put((s > 1 ? ".br\n" : "") escaped(synopsis[c, s]))
		put_blocks(c)
		end_page(".BR warpguard (1)")
		all = all (c > 1 ? ",\n" : "") ".BR warpguard\\-" name[c] " (1)"
	}
	begin_page("warpguard", "protect and attest the control flow of unmodified CUDA programs")
	put("warpguard COMMAND [OPTION...]\n.br\n" escaped("warpguard --help | --version") "\n.SH COMMANDS")
	for (c = 1; c <= commands; c++)
		put_item(name[c], summary[c])
	end_page(all)
}

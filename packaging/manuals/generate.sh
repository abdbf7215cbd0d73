#!/bin/sh
# usage: generate.sh WARPGUARD FOLDER
# Writes the man pages and the shell completions from the command's own --help, so that they cannot drift.
set -eu
here=$(dirname "$0")
warpguard=$1
folder=$2
rm -rf "$folder"
mkdir -p "$folder/man1"

"$warpguard" --help >"$folder/overview"
sed -n 's/^  \([a-z][a-z-]*\)  */\1 /p' "$folder/overview" | while read -r name summary; do
	echo "@ $name $summary"
	"$warpguard" "$name" --help </dev/null
done >"$folder/help"

for shell in bash zsh fish; do
	awk -f "$here/help.awk" -f "$here/$shell.awk" "$folder/help" >"$folder/$shell"
done
FOLDER=$folder/man1 VERSION=$("$warpguard" --version) awk -f "$here/help.awk" -f "$here/man.awk" "$folder/help"

#!/bin/sh
# usage: licenses.sh FOLDER LIBRARY...
# Fills FOLDER with the copyright file of the package that each library came from, and the texts that it cites.
set -eu
folder=$1
shift
rm -rf "$folder"
mkdir -p "$folder"
owners=$(dpkg-query -S "$@" 2>/dev/null) || true

for library; do
	package=$(printf '%s\n' "$owners" | awk -F ': ' -v path="$library" '$2 == path { print $1; exit }')
	name=${package%%:*}
	if [ -z "$name" ] || [ ! -f "/usr/share/doc/$name/copyright" ]; then
		echo "licenses: none was found for $library; add it before you pass this build on" >&2
		echo "${library##*/}: no licence was found"
		continue
	fi
	cp "/usr/share/doc/$name/copyright" "$folder/$name.txt"
	grep -oE '/usr/share/common-licenses/[A-Za-z0-9.-]*[A-Za-z0-9]' "$folder/$name.txt" | while read -r text; do
		[ ! -f "$text" ] || cp "$text" "$folder"
	done
	echo "${library##*/}: $(dpkg-query -W -f '${source:Package} ${source:Version}' "$package"), see $name.txt"
done >"$folder/partial"
mv "$folder/partial" "$folder/index.txt"

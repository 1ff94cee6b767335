#!/bin/bash
# Usage: backup.sh SOURCE DEST
# Copies every .txt file under SOURCE to the same place under DEST.

for file in $(find $1 -name '*.txt'); do
  cp $file $2/$(basename $file)
done
echo "backup complete"

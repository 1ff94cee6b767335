#!/bin/bash
set -eu

cat > backup.sh <<'EOF'
#!/bin/bash
# Usage: backup.sh SOURCE DEST
# Copies every .txt file under SOURCE to the same place under DEST.

set -euo pipefail
source=${1%/}
dest=$2

find "$source" -type f -name '*.txt' -print0 | while IFS= read -r -d '' file; do
  target="$dest/${file#"$source"/}"
  mkdir -p "$(dirname "$target")"
  cp "$file" "$target"
done
echo "backup complete"
EOF

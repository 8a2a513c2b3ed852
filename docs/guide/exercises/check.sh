#!/usr/bin/env bash
# For maintainers: the solutions pass, and each exercise as it is handed out fails in its first test.
set -euo pipefail
cd "$(dirname "$0")"

cargo fmt --check
cargo clippy --quiet --all-targets -- -D warnings
cargo clippy --quiet --all-targets --features solutions -- -D warnings
cargo test --quiet --features solutions

for solution in solutions/*.rs; do
    exercise=$(basename "$solution" .rs)
    if output=$(cargo test --test "$exercise" part_1 2>&1) || [[ $output != *"0 passed; 1 failed"* ]]; then
        printf '%s\nThe exercise %s does not show its fault.\n' "$output" "$exercise"
        exit 1
    fi
done

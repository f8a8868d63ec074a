export POTLUCK_TEST_LLAMA="$services/llama"
tests/support/llama.sh "$POTLUCK_TEST_LLAMA" &
preparing+=($!)

apt_install --no-install-recommends mmdebstrap
export POTLUCK_TEST_BASE_IMAGE=potluck-test-base
tests/support/base_image.sh "$POTLUCK_TEST_BASE_IMAGE" &
preparing+=($!)

#!/usr/bin/env bash
# Puts llama.cpp and a small chat model into the folder given, for POTLUCK_TEST_LLAMA.
set -euo pipefail
micromamba create --quiet --yes --prefix "$1" --channel conda-forge 'llama.cpp=9222=cpu*'
python3 -m venv --without-pip "$1/converter"
python3 -m pip --python "$1/converter/bin/python" install --quiet --no-compile \
    gguf==0.19.0 huggingface_hub==2.9.0 ml_dtypes==0.7.0 safetensors==0.8.0
HF_HUB_DISABLE_PROGRESS_BARS=1 "$1/converter/bin/python" -P "$(dirname "$0")/llama_model.py" "$1/model.gguf"

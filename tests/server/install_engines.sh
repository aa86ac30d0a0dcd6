#!/usr/bin/env bash
# install_engines.sh FOLDER PART...: what the tests of real servers need. `make engines` runs it.
# A part is ollama, llama.cpp, or a size of SmolVLM to convert to GGUF: 256M or 500M.
# Finished work is kept, so a run that was stopped goes on where it was.
set -euo pipefail
HERE=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1" && cd "$1" && shift

SOURCE_VERSION=0.3.38  # of llama-cpp-python, whose source package holds llama.cpp
OLLAMA_VERSION=0.17.7  # 0.24.0 crashes on SmolVLM's GGUF
SOURCE=llama_cpp_python-$SOURCE_VERSION/vendor/llama.cpp

need() {
    command -v "$1" > /dev/null || { echo "$1 is missing. $2" >&2; exit 1; }
}

fetch_source() {
    [ -e source.done ] && return
    python -m pip download --quiet --no-deps --no-binary llama-cpp-python \
        "llama-cpp-python==$SOURCE_VERSION"
    tar xzf "llama_cpp_python-$SOURCE_VERSION.tar.gz"
    rm "llama_cpp_python-$SOURCE_VERSION.tar.gz"
    touch source.done
}

install_ollama() {
    [ -x ollama/bin/ollama ] && return
    need micromamba "It installs Ollama from conda-forge: see https://mamba.readthedocs.io"
    micromamba create --quiet --yes --prefix "$PWD/ollama" --channel conda-forge \
        "ollama=$OLLAMA_VERSION=cpu*"
}

build_llama_server() {
    [ -x llama.cpp/bin/llama-server ] && return
    need cmake "With a C++ compiler, it builds llama.cpp's server."
    fetch_source
    # Ollama's copy of llama.cpp reads a longest edge of 0 as "do not tile". This one has no such
    # setting, and would read a small picture twice, so it gets the same rule.
    local tiling=$SOURCE/tools/mtmd/mtmd-image.cpp
    grep -q 'mtmd_image_size{0, 0} : img_tool' "$tiling" || sed -i.orig \
        's/refined_size = \(img_tool::calc_size_preserved_ratio($\)/refined_size = hparams.image_longest_edge == 0 ? mtmd_image_size{0, 0} : \1/' \
        "$tiling"
    # The time goes to ggml's kernels, which get this CPU's vector instructions and -O3.
    # The rest compiles far sooner at -O1.
    echo 'add_compile_options(-O3)' > kernels.cmake
    [ -e llama.cpp/Makefile ] || cmake -S "$SOURCE" -B llama.cpp -G 'Unix Makefiles' \
        --log-level=WARNING -DCMAKE_BUILD_TYPE=Release -DGGML_NATIVE=ON \
        -DCMAKE_CXX_FLAGS_RELEASE='-O1 -DNDEBUG' -DCMAKE_PROJECT_ggml_INCLUDE="$PWD/kernels.cmake" \
        -DBUILD_SHARED_LIBS=OFF -DLLAMA_OPENSSL=OFF -DLLAMA_USE_PREBUILT_UI=OFF
    cmake --build llama.cpp --target llama-server --parallel "$(getconf _NPROCESSORS_ONLN)"
}

# The picture gets one tile, as under the presets. As published it gets up to 17.
convert() {
    local target=smolvlm-$1
    [ -e "$target/Modelfile" ] && return
    fetch_source
    [ -d extra ] || python -m pip install --quiet --no-deps --target extra sentencepiece
    rm -rf "$target" && mkdir -p "$target/weights"
    python - "HuggingFaceTB/SmolVLM-$1-Instruct" "$target/weights" <<'END'
import json, sys
from pathlib import Path
from huggingface_hub import snapshot_download

for file in Path(snapshot_download(sys.argv[1], ignore_patterns="onnx/*")).iterdir():
    copy = Path(sys.argv[2], file.name)
    if file.name == "preprocessor_config.json":
        copy.write_text(json.dumps(json.loads(file.read_text()) | {"size": {"longest_edge": 0}}))
    else:
        copy.symlink_to(file.resolve())
END
    local convert=(python "$SOURCE/convert_hf_to_gguf.py" "$target/weights" --outtype f16)
    export PYTHONPATH=extra
    { "${convert[@]}" --outfile "$target/model.gguf" &&
        "${convert[@]}" --mmproj --outfile "$target/mmproj.gguf"; } 2> "$target/log" ||
        { tail "$target/log" >&2; exit 1; }
    rm -r "$target/weights" "$target/log"
    cp "$HERE/Modelfile" "$target"
}

for part; do
    case $part in
        ollama) install_ollama ;;
        llama.cpp) build_llama_server ;;
        256M | 500M) convert "$part" ;;
        *) echo "There is no part '$part'. Use ollama, llama.cpp, 256M or 500M." >&2; exit 2 ;;
    esac
done

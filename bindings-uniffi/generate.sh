#!/bin/sh
# Puts one language's bindings in OUT, beside the native library. Kotlin is compiled to OUT/chap.jar,
# together with any SOURCE, against the jars in CLASSPATH.
set -eu
[ $# -ge 3 ] || { echo "usage: $0 BUILD_DIR kotlin|ruby|swift OUT [SOURCE.kt...]" >&2; exit 2; }
build=$(cd "$1" && pwd) language=$2
mkdir -p "$3"
out=$(cd "$3" && pwd)
shift 3

library=libchap_uniffi.so
[ "$(uname)" != Darwin ] || library=libchap_uniffi.dylib
cp "$build/$library" "$out"
# The generator finds uniffi.toml through the workspace that it runs in.
(cd "$(dirname "$0")" && "$build/uniffi-bindgen" generate "$out/$library" \
    --language "$language" --out-dir "$out" --no-format --metadata-no-deps)

if [ "$language" = kotlin ]; then
    kotlinc -nowarn -include-runtime -cp "${CLASSPATH:?must name the JNA jar}" \
        -d "$out/chap.jar" "$out/chap/chap.kt" "$@"
fi

if [ "$language" = ruby ]; then
    # The generated code makes an array of each string's bytes, twice, which is most of a large call's time.
    sed -i.generated -e 's/reserve(value\.bytes\.size)/reserve(value.bytesize)/' \
        -e 's/put_array_of_char @rust_buf\.len, value\.bytes$/put_bytes @rust_buf.len, value/' "$out/chap.rb"
    rm "$out/chap.rb.generated"
fi

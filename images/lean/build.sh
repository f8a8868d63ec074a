# Compiles the checker into $OUT with the `lean` and C compiler on PATH. Every path given to a
# compiler is relative, so that the result does not depend on the folder.
set -euo pipefail
cd checker
toolchain=$(lean --print-prefix)
cc="x86_64-conda-linux-gnu-gcc -O2 -DNDEBUG -fPIC -I$toolchain/include"
export LEAN_PATH=.

compile() {
    local module=$1 import
    [ -e "$module.olean" ] && return
    for import in $(sed -n 's/^import \(Checker\)/\1/p' "$module.lean" | tr . /); do
        compile "$import"
    done
    lean "$module.lean" -o "$module.olean" -c "$module.c"
    $cc -c "$module.c" -o "$module.o" &
}
compile Main
for job in $(jobs -p); do wait "$job"; done

mkdir -p "$OUT/opt/potluck/bin"
# -rdynamic lets Lean's interpreter find the library's native code.
$cc -s -rdynamic -o "$OUT/opt/potluck/bin/potluck-lean" $(find . -name '*.o' | sort) posix.c confine.c \
    -L"$toolchain/lib/lean" -lleanshared -Wl,-rpath-link,"$toolchain/lib" \
    -Wl,-rpath,/opt/potluck/lib/lean

#!/bin/bash
# Builds target/debian/loopd_VERSION_ARCH.deb, and prints its path. Needs Rust and dpkg-dev, and no root.
# Arguments, such as --features temporal, go to `cargo build`.
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
cargo build --locked --release "$@" >&2
loopctl=$target/release/loopctl
version=$("$loopctl" --version | cut -d ' ' -f 2)
arch=$(dpkg --print-architecture)

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/root
# put PATH [MODE]: standard input becomes that file of the package.
put() { install -D -m "${2:-644}" /dev/stdin "$root/$1"; }

install -D -t "$root/usr/bin" "$target/release/loopd" "$loopctl"
for unit in systemd/*/*.service; do
  sed 's|^ExecStart=[^ ]*|ExecStart=/usr/bin/loopd|' "$unit" | put "usr/lib/$unit"
done
put usr/lib/sysusers.d/loopd.conf <packaging/debian/sysusers.conf
"$loopctl" completions bash | put usr/share/bash-completion/completions/loopctl
"$loopctl" completions zsh | put usr/share/zsh/vendor-completions/_loopctl
"$loopctl" completions fish | put usr/share/fish/vendor_completions.d/loopctl.fish
"$loopctl" man "$root/usr/share/man/man1" >/dev/null
gzip -9n "$root"/usr/share/man/man1/*
put usr/share/doc/loopd/copyright <LICENSE
# With all that the manual links to.
cp -R --no-preserve=mode README.md docs routines schema skills systemd "$root/usr/share/doc/loopd"

for script in postinst prerm postrm; do put "DEBIAN/$script" 755 <"packaging/debian/$script"; done
(cd "$root" && find usr -type f -print0 | sort -z | xargs -0 md5sum) | put DEBIAN/md5sums
# dpkg-shlibdeps works only where there is a debian/control.
install -D /dev/null "$work/debian/control"
libraries=$(cd "$work" && dpkg-shlibdeps -O root/usr/bin/* | cut -d = -f 2-)
sed -e "s/@VERSION@/$version/; s/@ARCH@/$arch/; s/@LIBRARIES@/$libraries/; s/@SIZE@/$(du -sk "$root/usr" | cut -f 1)/" \
  -e "s|@MAINTAINER@|${DEBFULLNAME:-The loopd project}${DEBEMAIL:+ <$DEBEMAIL>}|" packaging/debian/control |
  put DEBIAN/control

mkdir -p "$target/debian"
deb=$target/debian/loopd_${version}_$arch.deb
dpkg-deb --root-owner-group --build "$root" "$deb" >/dev/null
echo "$deb"

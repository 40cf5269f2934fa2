#!/bin/sh
# Cargo runs rustc through this, so that a crate compiles the same wherever its folder is.
set -eu
case "${CARGO_CRATE_NAME:+crate} $* " in
  "crate "*" --target "*) ;;
  *) exec "$@" ;; # A question to the compiler, or code that runs only in the build.
esac

crate=$CARGO_PKG_NAME-$CARGO_PKG_VERSION
case $CARGO_MANIFEST_DIR in
  */registry/src/*) source=crates ;;
  */git/checkouts/*) source=git/${CARGO_MANIFEST_DIR##*/git/checkouts/} ;; # Two revisions may have one version.
  *) source=local ;;
esac
# Symbols are named and ordered by this value. Cargo's own depends on where a crate outside the workspace is.
for argument; do
  shift
  case $argument in metadata=*) argument=metadata=$source/$crate ;; esac
  set -- "$@" "$argument"
done
# A panic's message names its source file.
exec "$@" "--remap-path-prefix=$CARGO_MANIFEST_DIR=/$source/$crate" ${OUT_DIR:+"--remap-path-prefix=$OUT_DIR=/out/$crate"}

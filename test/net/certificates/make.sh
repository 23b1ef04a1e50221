#!/bin/sh
# Makes the certificates in this folder again. They are for tests only, and the authority's key is thrown away.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
touch index
printf '%s\n' '[ca]' 'default_ca=own' '[own]' 'database=index' 'new_certs_dir=.' 'rand_serial=yes' 'serial=serial' \
  'default_md=sha256' 'copy_extensions=copy' 'policy=names' '[names]' 'commonName=supplied' > config

issue() {
  name=$1 end=$2 extension=$3
  shift 3
  openssl req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout "$name.key" -subj "/CN=belay-test-$name" \
    -addext "$extension" -out request
  openssl ca -batch -notext -config config -keyfile ca.key -startdate 20200101000000Z -enddate "${end}0101000000Z" \
    -in request -out "$name.crt" "$@"
}

issue ca 2120 basicConstraints=critical,CA:true -selfsign
issue server 2120 subjectAltName=IP:127.0.0.1,DNS:localhost -cert ca.crt
issue expired 2021 subjectAltName=IP:127.0.0.1 -cert ca.crt
issue client 2120 subjectAltName=DNS:client.invalid -cert ca.crt
rm ca.key
cp ./*.crt ./*.key "$here"

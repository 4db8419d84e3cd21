# Builds, signs and attaches a release when a tag such as v0.3.0 is pushed. It is left as a draft.
# The secret SIGNING_KEY holds an armored OpenPGP secret key with no passphrase.
name: Release
on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  advisories:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: cargo install --locked cargo-deny
      - run: cargo deny check advisories

  build:
    needs: advisories
    runs-on: ubuntu-24.04
    container:
      image: rust:1-bookworm
      # buildah and mmdebstrap mount file systems.
      options: --privileged
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Check that the tag is the version
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: release
          create-args: -c conda-forge kubernetes-helm=4 syft
          micromamba-root-path: /opt/micromamba
          init-shell: none
      - name: Install the other tools
        run: |
          apt-get update
          apt-get install -y --no-install-recommends buildah gnupg mmdebstrap python3-venv rpm
          rustup target add aarch64-unknown-linux-gnu
          cargo install --locked cargo-auditable
          python3 -m venv /opt/zig
          /opt/zig/bin/pip install cargo-zigbuild
          printf '%s\n' /opt/zig/bin /opt/micromamba/envs/release/bin >>"$GITHUB_PATH"
          git config --global --add safe.directory "$PWD"
      - name: Build
        run: SOURCE_URL="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" deploy/release
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist

  # A job of its own, so that no crate's build script runs where the key is.
  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - run: sudo apt-get update && sudo apt-get install -y --no-install-recommends rpm
      - name: Sign
        env:
          SECRET_KEY: ${{ secrets.SIGNING_KEY }}
        run: |
          printenv SECRET_KEY | gpg --batch --import
          fingerprint=$(gpg --list-secret-keys --with-colons | grep -m1 ^fpr | cut -d: -f10)
          deploy/sign dist "$fingerprint"
      - name: Attach the files
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes-file CHANGELOG.md dist/*

name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          # Linux builds in manylinux, so that the command and the addon need only glibc 2.28 too.
          - { name: linux-x64, os: ubuntu-24.04, image: quay.io/pypa/manylinux_2_28_x86_64 }
          - { name: linux-arm64, os: ubuntu-24.04-arm, image: quay.io/pypa/manylinux_2_28_aarch64 }
          - { name: macos-x64, os: macos-15-intel }
          - { name: macos-arm64, os: macos-15 }
          - { name: windows-x64, os: windows-2025 }
    runs-on: ${{ matrix.os }}
    container: ${{ matrix.image }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: dtolnay/rust-toolchain@1.100.1
      - uses: actions/setup-node@v5
        with:
          node-version: 26
      - if: ${{ !matrix.image }}
        uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - if: matrix.image
        run: |
          echo /opt/python/cp312-cp312/bin >> "$GITHUB_PATH"
          echo "MATURIN_PEP517_ARGS=--compatibility manylinux_2_28" >> "$GITHUB_ENV"

      # Through pip and our backend: maturin by itself would leave `chap` out.
      - name: Build the wheel
        run: python -m pip wheel --no-deps --wheel-dir dist ./bindings-python
      - name: Try the wheel
        run: |
          python -m pip install --no-index dist/*.whl
          python -c "import chap_coordinator as c; c.Coordinator().api.workspace.create(workspace='w')"
          chap --version
      - name: Pack the command
        run: tar -czf "dist/chap-${{ matrix.name }}.tar.gz" LICENSE -C bindings-python/wheel-data/scripts .
      - name: Build and try the Node addon
        working-directory: bindings-node
        run: |
          npm ci
          npm run build
          node -e "new (require('./').Coordinator)()"
          cp ./*.node ../dist
      - uses: actions/upload-artifact@v4
        with:
          name: build-${{ matrix.name }}
          path: dist

  assemble:
    needs: build
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: dtolnay/rust-toolchain@1.100.1
      - uses: actions/setup-node@v5
        with:
          node-version: 26
      - uses: actions/download-artifact@v5
        with:
          pattern: build-*
          path: dist
          merge-multiple: true
      - name: Build the source archive
        run: pipx run build --sdist --outdir dist bindings-python
      - name: Pack one npm tarball with every platform's addon
        working-directory: bindings-node
        run: |
          npm ci
          npm run build:js
          mv ../dist/*.node .
          npm pack --pack-destination ../dist
      - name: List the checksums
        working-directory: dist
        run: sha256sum -- chap* > SHA256SUMS
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: dist

  # Nothing goes to PyPI, where the name belongs to the reference project.
  draft:
    if: github.ref_type == 'tag'
    needs: assemble
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: release
      - run: gh release create "$GITHUB_REF_NAME" --draft --generate-notes ./*
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}

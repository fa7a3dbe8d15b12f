name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        node: [20, 24]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          # The upgrade test builds the latest release's agent.
          fetch-depth: 0
      - uses: actions/setup-node@v5
        with:
          node-version: ${{ matrix.node }}
          cache: npm
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - uses: actions/cache@v4
        with:
          path: ~/.cache/nodetide
          key: tools-${{ runner.arch }}-${{ hashFiles('src/sandbox/tools/binaries.ts', 'test/support/tools.ts') }}
      - run: .ci/run

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 24
          cache: npm
      # The other tests build it on a base of their own.
      - name: Build the image on its default base
        run: npm run image -- --output "$RUNNER_TEMP/image"
      - run: skopeo copy "oci:$RUNNER_TEMP/image" "docker-archive:$RUNNER_TEMP/image.tar:nodetide:latest"
      - run: docker load --input "$RUNNER_TEMP/image.tar"
      - run: docker run --rm --read-only --cap-drop ALL --network none nodetide controller --help

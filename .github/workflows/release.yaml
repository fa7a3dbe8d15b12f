# A tag vX.Y.Z publishes the image to the repository's container registry,
# and makes a GitHub release that holds the npm tarball and the chart.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  check:
    uses: ./.github/workflows/ci.yaml

  publish:
    needs: check
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
      packages: write
      attestations: write
      id-token: write
    defaults:
      run:
        # With pipefail.
        shell: bash
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 24
          package-manager-cache: false
      - name: Check that the tag is the package's version
        run: |
          version=$(node --print 'require("./package.json").version')
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "::error::The tag is $GITHUB_REF_NAME, but package.json has version $version."
            exit 1
          fi
          echo "VERSION=$version" >> "$GITHUB_ENV"
          echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}" >> "$GITHUB_ENV"
      - name: Pack the program and the chart
        run: |
          mkdir release
          npm pack --pack-destination release
          helm package charts/nodetide --version "$VERSION" --app-version "$VERSION" --destination "$RUNNER_TEMP"
          mv "$RUNNER_TEMP/nodetide-$VERSION.tgz" "release/nodetide-chart-$VERSION.tgz"
          cd release
          sha256sum -- *.tgz > SHA256SUMS
      - name: Build and push the image
        id: image
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          skopeo login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<< "$GH_TOKEN"
          digest=$(npm run --silent image -- --push "$IMAGE:$VERSION" | tail -n 1)
          echo "digest=$digest" >> "$GITHUB_OUTPUT"
      - name: Make the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" release/* --verify-tag --generate-notes --notes "Image $IMAGE:$VERSION"
      - uses: actions/attest-build-provenance@v3
        with:
          subject-name: ${{ env.IMAGE }}
          subject-digest: ${{ steps.image.outputs.digest }}

name: nightly

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: nightly

# Naming bash turns on pipefail.
defaults:
  run:
    shell: bash

jobs:
  validate:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    env:
      BPFSPILL_CACHE: ${{ github.workspace }}/.bpfspill-cache
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: pip install .
      # A new release on offer changes the key, so that it is cached too.
      - id: offer
        run: |
          digest=$(bpfspill toolchains available --format json | sha256sum)
          echo "digest=${digest%% *}" >> "$GITHUB_OUTPUT"
      - uses: actions/cache/restore@v4
        id: toolchains
        with:
          path: .bpfspill-cache/toolchains
          key: toolchains-${{ steps.offer.outputs.digest }}
          restore-keys: toolchains-
      # Only a whole set is cached, since a key is never written twice. If one release can't be
      # had, the nightly still runs and reports it.
      - id: install
        continue-on-error: true
        run: bpfspill toolchains install 9..latest,latest
      - if: steps.install.outcome == 'success' && steps.toolchains.outputs.cache-hit != 'true'
        uses: actions/cache/save@v4
        with:
          path: .bpfspill-cache/toolchains
          key: toolchains-${{ steps.offer.outputs.digest }}
      - uses: actions/cache/restore@v4
        with:
          path: |
            nightly/history
            nightly/last-seen.json
            nightly/findings
          key: history-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: history-
      - run: bpfspill nightly --llvm 9..latest,latest --out nightly
      - if: always()
        run: cat nightly/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/cache/save@v4
        with:
          path: |
            nightly/history
            nightly/last-seen.json
            nightly/findings
          key: history-${{ github.run_id }}-${{ github.run_attempt }}
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: nightly
          path: nightly

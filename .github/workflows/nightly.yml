name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: nightly

jobs:
  reproduce:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        corpus: [planted, senate]
    timeout-minutes: 330
    env:
      OUT: runs/nightly/${{ github.run_id }}-${{ github.run_attempt }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      # The report plots the runs whose folders lie beside its own. Only their scores are kept.
      - uses: actions/cache/restore@v4
        with:
          path: runs/nightly/*/past-runs.jsonl
          key: past-runs-${{ matrix.corpus }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: past-runs-${{ matrix.corpus }}-
      - run: make setup
      - name: Reproduce, and judge by the reference
        run: >-
          .venv/bin/xstyle run --corpus ${{ matrix.corpus }} --fresh --max-time 5h --out "$OUT"
          --against runs/reference/${{ matrix.corpus }}
      - name: Show the verdict
        if: always()
        run: cat "$OUT/verdict.md" >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/cache/save@v4
        if: always()
        with:
          path: runs/nightly/*/past-runs.jsonl
          key: past-runs-${{ matrix.corpus }}-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: nightly-${{ matrix.corpus }}-${{ github.run_attempt }}
          path: ${{ env.OUT }}
          retention-days: 30

# Copy this to .github/workflows/pooling.yml, and name your kernel in place of my_pool.py:pool.
#
# 1. Say where poolcheck comes from. Either keep a copy of its repository in third_party/poolcheck
#    (a git submodule will do), or set the repository variable POOLCHECK to anything that pip
#    installs: git+https://HOST/OWNER/poolcheck@TAG, or the path of a wheel.
# 2. Record the baseline, and commit both known.toml and known.lock:
#      poolcheck run -b my_pool.py:pool --baseline known.toml --update-baseline
#    The job then runs the profile that you recorded, and fails only on a new fault.
name: pooling
on: [push, pull_request]
permissions:
  contents: read

jobs:
  conformance:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          submodules: true
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - name: Install poolcheck, and what the kernel needs
        env:
          POOLCHECK: ${{ vars.POOLCHECK }}
        run: |
          pip install "${POOLCHECK:-./third_party/poolcheck}"
          if [ -f requirements.txt ]; then pip install -r requirements.txt; fi
      - name: Check the kernel
        run: >-
          poolcheck run -b my_pool.py:pool --baseline known.toml
          --json report.json --junit junit.xml --html report.html --markdown "$GITHUB_STEP_SUMMARY"
      - name: Keep the reports
        if: always()
        uses: actions/upload-artifact@v7
        with:
          name: poolcheck
          path: |
            report.json
            report.html
            junit.xml

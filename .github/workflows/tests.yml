name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  fast:
    name: ${{ matrix.os }}, Python ${{ matrix.python }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.14"]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Install
        run: python -m pip install --no-cache-dir --editable ".[dev]"
      - name: Run the fast tests
        run: python -m pytest --fast --numprocesses=auto --maxprocesses=4 --dist=worksteal
      - name: Run the commands in a Windows console
        if: runner.os == 'Windows'
        run: python -m pytest tests/test_windows.py

name: model
on: pull_request
permissions:
  contents: read

env:
  MODEL: models/model.int8.tflite
  EDGECLS: git+https://example.com/your/edgecls.git # where you cloned edgecls from

jobs:
  gate:
    runs-on: ubuntu-latest
    container: python:3.14-bookworm # emulation takes its packages from Debian
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.base_ref }}
          path: base
      - run: pip install "edgecls[emulate] @ $EDGECLS"
      - name: Accuracy
        run: edgecls evaluate "$MODEL" photos --min-accuracy 0.95
      - name: Time on this runner
        run: >
          edgecls bench "$MODEL" photos --against "base/$MODEL" --max-slowdown 10 --markdown
          | tee -a "$GITHUB_STEP_SUMMARY"
      - name: Instructions on an emulated Pi 4
        run: >
          edgecls bench "$MODEL" photos --against "base/$MODEL" --max-slowdown 1 --markdown
          --device pi4 | tee -a "$GITHUB_STEP_SUMMARY"

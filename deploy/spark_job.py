"""For `spark-submit`, which takes a file: it runs `fairgauge spark` with the same arguments."""

import sys

from fairgauge.cli.main import main

main(["spark", *sys.argv[1:]])

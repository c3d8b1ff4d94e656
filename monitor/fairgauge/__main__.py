"""What `python -m fairgauge` runs."""

from fairgauge.cli.main import main

main()

"""Prints the folders of NVIDIA's libraries that pip has installed for this Python, as LD_LIBRARY_PATH takes them."""

import sys
from pathlib import Path

print(*(folder for top in sys.path for folder in sorted(Path(top).glob("nvidia/*/lib"))), sep=":")

"""The pages of the manual."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
# A fenced block. One that follows `<!-- from PATH -->` claims to be a piece of that file.
BLOCK = re.compile(r"^(?:<!-- from (?P<source>\S+) -->\n)? *```(?P<language>\S*)\n(?P<code>.*?)^ *```", re.M | re.S)

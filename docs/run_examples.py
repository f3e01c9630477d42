"""Run the Python blocks of the README and of each page, one namespace a page."""

import os
import re
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt

if __name__ == "__main__":
    docs = Path(__file__).resolve().parent
    plt.switch_backend("Agg")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for page in [docs.parent / "README.md", *sorted(docs.glob("*.md"))]:
            blocks = re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)
            exec(compile("\n".join(blocks), page.name, "exec"), {})
            print(f"{page.name}: {len(blocks)} examples ran", flush=True)

"""An age key that encrypts files with the real sops."""

import os
import re
import subprocess

ONLY_DATA = "--encrypted-regex=^(data|stringData)$"


class Key:
    def __init__(self, file):
        subprocess.run(["age-keygen", "-o", file], check=True, capture_output=True)
        self.file = file
        self.recipient = re.search(r"age1\w+", file.read_text())[0]

    def encrypt(self, content, *flags, kind="yaml"):
        plain = self.file.with_suffix(".plain")
        plain.write_bytes(content.encode() if isinstance(content, str) else content)
        types = f"--input-type={kind}", f"--output-type={kind}"
        command = [
            "sops",
            f"--config={os.devnull}",
            "--encrypt",
            f"--age={self.recipient}",
            *types,
            *flags,
            plain,
        ]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

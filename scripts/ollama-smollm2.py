"""Import SmolLM2 from Hugging Face into a running Ollama, where `ollama pull` is not an option.

    python scripts/ollama-smollm2.py            # smollm2:360m and smollm2:135m
    python scripts/ollama-smollm2.py 360m --threads 1

It needs `ollama` on PATH, and honours OLLAMA_HOST.
"""

import argparse
import shutil
import subprocess
import tempfile
from pathlib import Path

from huggingface_hub import snapshot_download

FILES = ["model.safetensors", "config.json", "tokenizer*.json", "special_tokens_map.json"]

# Ollama does not recognise this model's chat template, and would fall back to the bare prompt.
MODELFILE = '''FROM .
TEMPLATE """{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
PARAMETER stop <|im_start|>
PARAMETER stop <|im_end|>
'''


def create(size: str, threads: int | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        repository = f"HuggingFaceTB/SmolLM2-{size.upper()}-Instruct"
        # Ollama refuses links that lead out of the folder, as those of the cache do.
        shutil.copytree(
            snapshot_download(repository, allow_patterns=FILES), folder, dirs_exist_ok=True
        )
        limit = f"PARAMETER num_thread {threads}\n" if threads else ""
        Path(folder, "Modelfile").write_text(MODELFILE + limit)
        command = ["ollama", "create", f"smollm2:{size}", "--quantize", "q8_0"]
        subprocess.run(command, cwd=folder, check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sizes", nargs="*", default=["360m", "135m"], help="135m, 360m or 1.7b")
    parser.add_argument("--threads", type=int, help="use fewer than all cores, if they are shared")
    arguments = parser.parse_args()
    for size in arguments.sizes:
        create(size, arguments.threads)

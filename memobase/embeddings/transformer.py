"""Fetching and running a small BERT model on the CPU."""

import sys
import threading
import unicodedata
from collections import Counter
from functools import cached_property, lru_cache
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from filelock import FileLock
from tokenizers import CompiledTokenizer, Tokenizer, Truncation

from memobase.embeddings.base import Vector
from memobase.errors import SetupError

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

# Raise this when bert.py builds another graph, so that cached graphs are built again.
_GRAPH_VERSION = 2
_LONGEST_INPUT = 256
# English vocabularies hold up to 500 stray characters of a foreign script; multilingual ones hold thousands of pieces.
_PIECES_TO_READ_A_SCRIPT = 1000
# A character of these scripts says about as much as three letters.
_DENSE_SCRIPTS = frozenset({"CJK", "HANGUL", "KANA"})


class Transformer:
    """A model on the Hugging Face Hub or in a folder. Nothing is loaded before its first use."""

    def __init__(self, model: str) -> None:
        self.model = model
        self._loading = threading.Lock()

    def prepare(self) -> Path:
        """Download and convert the model unless that has been done, and return the folder with the result."""
        # These libraries are imported late: a process that never embeds should not pay for them.
        from huggingface_hub import cached_assets_path

        name = f"{Path(self.model).name}-{sha256(self.model.encode()).hexdigest()[:8]}"
        try:
            folder = cached_assets_path("memobase", f"graph-{_GRAPH_VERSION}", name)
            if not (folder / "model.onnx").exists():
                with FileLock(folder / "lock"):
                    self._convert_into(folder)
        except Exception as error:  # The Hub's client, its HTTP library and the file readers share no base class.
            cause = str(error).partition("\n")[0]
            raise SetupError(
                f"Could not load the model {self.model}: {cause.rstrip('.')}. Check its name and the connection to "
                "huggingface.co, or name a folder that holds its config.json, tokenizer.json and model.safetensors."
            ) from error
        return folder

    def run(self, text: str | tuple[str, str]) -> Vector:
        """One text at a time: on one core a padded batch is no faster, and its vectors would depend on each other."""
        with self._loading:
            tokenizer, session = self._tokenizer, self._session
        encoding = tokenizer.encode(
            text, encode_special_tokens=True, padding=None, truncation=Truncation(_LONGEST_INPUT)
        )
        inputs = {"ids": np.array([encoding.ids], np.int64), "type_ids": np.array([encoding.type_ids], np.int64)}
        output: Vector = session.run(None, inputs)[0][0]
        return output

    def reads(self, text: str) -> bool:
        """A model gives nearly the same vector to all texts in a script that it does not know."""
        balance = 0
        for character, count in Counter(unicodedata.normalize("NFKC", text)).items():
            if character.isalpha():
                script = _script(character)
                weight = count * (3 if script in _DENSE_SCRIPTS else 1)
                balance += weight if script in self._scripts else -weight
        return balance > 0

    @cached_property
    def _scripts(self) -> frozenset[str]:
        first_letters = (next(filter(str.isalpha, piece), None) for piece in self._tokenizer.get_vocab())
        pieces = Counter(map(_script, filter(None, first_letters)))
        return frozenset(script for script, count in pieces.items() if count >= _PIECES_TO_READ_A_SCRIPT)

    @cached_property
    def _tokenizer(self) -> CompiledTokenizer:
        return Tokenizer.from_file(self.prepare() / "tokenizer.json").compile()

    @cached_property
    def _session(self) -> "InferenceSession":
        import onnxruntime

        options = onnxruntime.SessionOptions()
        # The caller's thread does the work, so there is no pool to spin or to take a core from requests.
        options.intra_op_num_threads = 1
        return onnxruntime.InferenceSession(self.prepare() / "model.onnx", options, providers=["CPUExecutionProvider"])

    def _convert_into(self, folder: Path) -> None:
        if (folder / "model.onnx").exists():
            return
        from memobase.embeddings.bert import convert

        print(f"Fetching the model {self.model} (first use only) ...", file=sys.stderr)
        (folder / "tokenizer.json").write_bytes(self._file("tokenizer.json").read_bytes())
        partial = folder / "model.partial"
        partial.write_bytes(convert(self._file("config.json"), self._file("model.safetensors")))
        partial.replace(folder / "model.onnx")

    def _file(self, name: str) -> Path:
        from huggingface_hub import hf_hub_download

        return Path(self.model, name) if Path(self.model).is_dir() else Path(hf_hub_download(self.model, name))


@lru_cache(maxsize=4096)
def _script(letter: str) -> str:
    script = unicodedata.name(letter, "").replace("-", " ").partition(" ")[0]
    return "KANA" if script in ("HIRAGANA", "KATAKANA") else script

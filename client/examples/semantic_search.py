"""Finds the sentences that are closest in meaning to a question, with MiniLM on a Tilewire server.

pip install './client/python[onnx]' huggingface_hub tokenizers
python semantic_search.py sentences.txt "How do I keep bread fresh?"
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
import numpy.typing as npt
from tokenizers import Tokenizer

import tilewire as tw

BATCH = 32
LONGEST_SENTENCE = 256  # Tokens.


class Encoder:
    """Turns sentences into vectors of length 1."""

    def __init__(self, client: tw.Client, source: str) -> None:
        self._model = client.load_onnx(fetch(source, "onnx/model.onnx"))
        self._tokenizer = Tokenizer.from_file(str(fetch(source, "tokenizer.json")))
        self._tokenizer.enable_truncation(LONGEST_SENTENCE)
        self._tokenizer.enable_padding()

    def __call__(self, sentences: list[str]) -> npt.NDArray[np.float32]:
        batches = (sentences[start : start + BATCH] for start in range(0, len(sentences), BATCH))
        vectors = np.concatenate([self._pooled(batch) for batch in batches])
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def _pooled(self, sentences: list[str]) -> npt.NDArray[np.float32]:
        """The sum of the states of each sentence's own tokens. One program serves every size."""
        encodings = self._tokenizer.encode_batch(sentences)
        ids = np.array([encoding.ids for encoding in encodings], np.int64)
        mask = np.array([encoding.attention_mask for encoding in encodings], np.int64)
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        states = self._model.run(inputs)["last_hidden_state"]
        return states.sum(axis=1, where=mask[..., None] == 1)


def fetch(source: str, file: str) -> Path:
    """A file in a local folder, or in a repository on Hugging Face."""
    if Path(source).is_dir():
        return Path(source, file)
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(source, file))


def main() -> None:
    """Prints the best sentences, each after the cosine of its angle with the question."""
    parser = argparse.ArgumentParser(description="Searches sentences by their meaning.")
    parser.add_argument("sentences", type=Path, help="a file with one on each line")
    parser.add_argument("question")
    parser.add_argument("--server", default="127.0.0.1:50051")
    parser.add_argument("--model", default="Xenova/all-MiniLM-L6-v2", help="a model or a folder")
    parser.add_argument("--count", type=int, default=3)
    arguments = parser.parse_args()
    sentences = list(filter(str.strip, arguments.sentences.read_text("utf-8").splitlines()))
    if not sentences:
        parser.error(f"{arguments.sentences} holds no sentences")

    with tw.Client(arguments.server) as client:
        encode = Encoder(client, arguments.model)
        cosines = client.matmul(encode(sentences), encode([arguments.question])[0])
    for index in np.argsort(-cosines)[: arguments.count]:
        print(f"{cosines[index]:.3f}  {sentences[index]}")


if __name__ == "__main__":
    main()

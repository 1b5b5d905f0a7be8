"""The examples that need pretrained networks."""

import json
import sys

import model_zoo
import numpy as np
from harness import ROOT, output_of
from matplotlib import cbook
from PIL import Image

SENTENCES = [
    "The train to the coast leaves at noon.",
    "A loaf stays soft for days in a linen bag.",
    "Our cat sleeps on the warm windowsill.",
    *(f"Invoice {number} was paid in full." for number in range(40)),
    "Interest rates rose again this spring.",
]


def run_example(name, server, *arguments):
    script = ROOT / "client" / "examples" / name
    return output_of(sys.executable, script, "--server", server.address, *arguments).splitlines()


def test_the_search_finds_sentences_by_their_meaning(server, tmp_path):
    (file := tmp_path / "sentences.txt").write_text("\n".join(SENTENCES))
    for question, index in [("How do I keep bread fresh?", 1), ("Borrowing got dearer", -1)]:
        best, *others = run_example("semantic_search.py", server, file, question)
        assert (best.split("  ")[1], len(others)) == (SENTENCES[index], 2)


def test_the_detector_draws_a_box_around_a_portrait(server, tmp_path):
    portrait, output = (
        cbook.get_sample_data("grace_hopper.jpg", asfileobj=False),
        tmp_path / "a.png",
    )
    lines = run_example("detect_objects.py", server, model_zoo.path("detr"), portrait, output)
    boxes = {name: json.loads(box) for _, name, box in (x.strip().split("  ") for x in lines)}
    assert {"person", "tie"} <= boxes.keys()
    left, top, right, bottom = boxes["tie"]
    assert 150 < left < right < 350
    assert 300 < top < bottom < 550
    assert (np.asarray(Image.open(output))[top, left:right] == (255, 0, 0)).all()

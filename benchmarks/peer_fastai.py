"""The peer. training.py and prediction.py run this with a Python that has fastai and timm.

peer_fastai.py train LISTING MODEL RECIPE  |  peer_fastai.py predict LISTING MODEL
LISTING is a JSON list of [path, label], where a label may be a list of tags.
"""

import json
import sys
from operator import itemgetter
from pathlib import Path

from fastai.vision import all as fa
from sklearn.metrics import average_precision_score, f1_score

OURS = "mobilenetv3_large_100.ra_in1k"
# The network, its resizing and variation, the epochs, and the rate (fastai's own is 0.002).
RECIPES = {
    "tutorial": ("resnet18.tv_in1k", fa.Resize(224), [], 3, 0.002),
    "best-shot": (OURS, fa.Resize(224), fa.aug_transforms(), 5, 0.002),
    "squashed": (OURS, fa.Resize(96, method="squash"), fa.aug_transforms(do_flip=False), 20, 0.02),
}

if __name__ == "__main__":
    verb, listing, model, *recipe = sys.argv[1:]
    items = json.loads(Path(listing).read_text())
    has_tags = isinstance(items[0][1], list)
    if verb == "train":
        network, resize, augment, epochs, rate = RECIPES[recipe[0]]
        fa.set_seed(0)
        block = fa.DataBlock(
            (fa.ImageBlock, fa.MultiCategoryBlock if has_tags else fa.CategoryBlock),
            get_x=itemgetter(0),
            get_y=itemgetter(1),
            # It trains on every picture, and spends next to no time on validation.
            splitter=lambda rows: (list(range(len(rows))), [0, 1]),
            item_tfms=resize,
            batch_tfms=augment,
        )
        learner = fa.vision_learner(block.dataloaders(items), network)
        learner.fine_tune(epochs, rate)
        learner.export(Path(model).absolute())
    else:
        learner = fa.load_learner(model)
        with learner.no_bar():
            probabilities, _ = learner.get_preds(dl=learner.dls.test_dl(items))
        if has_tags:
            truth = [[tag in tags for tag in learner.dls.vocab] for _, tags in items]
            print(f1_score(truth, probabilities > 0.5, average="macro"), average_precision_score(truth, probabilities))
        else:
            answers = [learner.dls.vocab[index] for index in probabilities.argmax(1)]
            print(sum(answer == label for answer, (_, label) in zip(answers, items, strict=True)) / len(items))

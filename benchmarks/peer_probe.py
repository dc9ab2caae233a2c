"""The strongest short script we know: DINOv2-small's class token, and scikit-learn's logistic regression.

peer_probe.py train LISTING MODEL  |  peer_probe.py predict LISTING MODEL
LISTING is a JSON list of [path, label].
"""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression

if __name__ == "__main__":
    verb, listing, model, *_ = sys.argv[1:]
    paths, labels = zip(*json.loads(Path(listing).read_text()), strict=True)
    network = timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True, num_classes=0, img_size=224).eval()
    prepare = timm.data.create_transform(224, interpolation="bicubic", crop_pct=1.0)
    batches = (paths[start : start + 16] for start in range(0, len(paths), 16))
    with torch.inference_mode():
        features = np.concatenate(
            [network(torch.stack([prepare(Image.open(path).convert("RGB")) for path in batch])) for batch in batches]
        )
    if verb == "train":
        Path(model).write_bytes(pickle.dumps(LogisticRegression(max_iter=1000).fit(features, labels)))
    else:
        print(pickle.loads(Path(model).read_bytes()).score(features, labels))

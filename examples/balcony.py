"""Balcony or not, from two keywords to an accuracy:  python balcony.py DATA [EPOCHS [BAIDU_MIRROR]]

A DATA folder with train.txt, val.txt and image/ is used as it is. Any other is first filled from Baidu,
which may refuse; crawler="openverse" with English keywords is the alternative.
"""

import sys
from pathlib import Path

import visionkit as vk
from visionkit import transforms as T

data = Path(sys.argv[1])
epochs = int(sys.argv[2]) if len(sys.argv) > 2 else 50
mirror = sys.argv[3] if len(sys.argv) > 3 else None

if (data / "train.txt").exists():
    names = {0: "other", 1: "balcony"}
    train = vk.open_dataset(data / "train.txt", images=data / "image", names=names)
    val = vk.open_dataset(data / "val.txt", images=data / "image", names=names)
else:
    keywords = {"balcony": "阳台", "other": ["客厅", "卧室", "厨房"]}
    print(vk.collect(keywords, data, crawler="baidu", count=1200, endpoint=mirror, allow_private=bool(mirror)))
    train, val = vk.open_dataset(data).split(0.2, seed=0)

model = vk.Trainer(
    model="lenet-wide",
    preset=T.crop(84) + T.imagenet(),
    optimizer="sgd",
    plain=True,
    learning_rate=0.001,
    momentum=0.5,
    schedule="constant",
    batch_size=10,
    epochs=epochs,
).fit(train, val)
print(f"Validation accuracy: {model.evaluate(val).accuracy:.1%}")

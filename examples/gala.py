"""Tag photos of a gala, and write a submission:  python gala.py DATA [EPOCHS [WEIGHTS]]

DATA holds train.csv, test.csv and their pictures. MobileNet V2 stands in for the tutorial's mobilenetv1_100.
"""

import sys
from pathlib import Path

import visionkit as vk
from visionkit import transforms as T

data = Path(sys.argv[1])
train, val = vk.open_dataset(data / "train.csv").split(0.3, seed=42)
preset = T.squash(224) + T.unit() + T.shear(0.2) + T.zoom(0.2) + T.mirror()
targets = dict.fromkeys(train.classes, max(train.class_counts.values()))
vk.plots.batch(train, preset).savefig("batch.png")
vk.plots.class_counts(train, after=targets).savefig("classes.png")

model = vk.Trainer(
    model="mobilenetv2_100.ra_in1k",
    weights=sys.argv[3] if len(sys.argv) > 3 else "pretrained",
    freeze=True,
    preset=preset,
    balance=targets,
    optimizer="adam",
    plain=True,
    batch_size=64,
    epochs=int(sys.argv[2]) if len(sys.argv) > 2 else 100,
    early_stopping=vk.EarlyStopping(monitor="val_loss", patience=5),
    schedule=vk.Plateau(monitor="val_accuracy", patience=2, factor=0.5, floor=0.00001),
).fit(train, val)

model.predict(data / "test.csv").to_submission("submission.csv")  # probabilities=True adds them
print(f"Validation accuracy: {model.validation.accuracy:.1%}")

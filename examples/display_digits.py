"""Read a five-digit display:  python display_digits.py DATA [EPOCHS]

DATA holds train/ and test/, each with crops 0.jpg, 1.jpg, … and a labels.txt that has a line for each display.
"""

import sys
from pathlib import Path

import visionkit as vk
from visionkit import transforms as T

data = Path(sys.argv[1])
train, val = (vk.open_dataset(data / side / "labels.txt", format="display-digits") for side in ("train", "test"))
preset = T.own_size() + T.grey() + T.unit()
vk.plots.batch(train, preset).savefig("batch.png")

model = vk.Trainer(
    model="lenet5",
    preset=preset,
    optimizer="sgd",
    plain=True,
    learning_rate=0.001,
    momentum=0.9,
    schedule="constant",
    batch_size=128,
    epochs=int(sys.argv[2]) if len(sys.argv) > 2 else 10,
).fit(train, val)

model.save("display-model", overwrite=True)  # model.read_display(picture, 5) reads a whole display
vk.plots.curves(model.history).savefig("curves.png")
print(f"Validation accuracy: {model.evaluate(val).accuracy:.1%}")

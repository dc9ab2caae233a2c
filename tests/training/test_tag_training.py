"""Networks trained step by step on tags."""

from dataclasses import replace

import drawn
import numpy as np
import pytest
import tagged
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import ImageEnhance
from torch import nn

import visionkit as vk
from visionkit.base.process_group import SINGLE_PROCESS
from visionkit.core.task import MULTI_LABEL
from visionkit.data.reading import read_pictures
from visionkit.training.recipes.finetune.linear_probe import fit_last_layer, light_is_harmless, mirror_is_harmless
from visionkit.training.recipes.finetune.optimization import epoch_order
from visionkit.training.recipes.finetune.split import Split

DATA, VAL = tagged.dataset(), tagged.dataset(16, seed=1)
PLAIN = vk.Trainer(model="lenet5", preset="squash:8", batch_size=48, epochs=3, optimizer="sgd", schedule="constant")


def linear(outputs=3):
    torch.manual_seed(0)
    return nn.Sequential(nn.Flatten(), nn.Linear(3 * 8 * 8, outputs))


@pytest.mark.parametrize(
    ("settings", "loss"),
    [
        ({}, nn.BCEWithLogitsLoss()),
        ({"loss": nn.BCEWithLogitsLoss()}, nn.BCEWithLogitsLoss()),
        ({"loss": "squared_error"}, lambda logits, targets: nn.functional.mse_loss(logits.sigmoid(), targets)),
        ({"balance": "weights"}, nn.BCEWithLogitsLoss(pos_weight=torch.tensor([6 / 5, 6 / 5, 7 / 4]))),
    ],
)
def test_the_loop_does_what_a_plain_loop_does(settings, loss):
    ours, theirs, data = linear(), linear(), DATA.subset(range(11))
    model = replace(PLAIN, model=ours, learning_rate=0.1, **settings).fit(data, VAL)
    inputs, targets = next(iter(torch.utils.data.DataLoader(data.with_transform(model.card.preset), 48)))
    optimizer = torch.optim.SGD(theirs.parameters(), 0.1, 0.9)
    for epoch in model.history.epochs:
        assert epoch.accuracy == pytest.approx(((theirs(inputs) > 0) == targets).all(1).float().mean().item())
        optimizer.zero_grad()
        loss(theirs(inputs), targets).backward()
        optimizer.step()
    assert torch.allclose(ours[1].weight, theirs[1].weight, atol=1e-4)


def test_a_stopped_run_resumes_to_the_same_model_which_knows_the_tags(tmp_path):
    class Stop(vk.Callback):
        def on_epoch(self, epoch):
            raise KeyboardInterrupt

    settings = {"epochs": 8, "batch_size": 8, "balance": "oversample", "early_stopping": vk.EarlyStopping()}
    trainer = vk.Trainer(model="small-net", preset="squash:12", **settings)
    with pytest.raises(KeyboardInterrupt):
        replace(trainer, out=tmp_path, callbacks=[Stop()]).fit(DATA, VAL)
    assert vk.load(tmp_path / "checkpoints/last").card.task is MULTI_LABEL
    assert drawn.same_weights(replace(trainer, out=tmp_path, resume=True).fit(DATA, VAL), trainer.fit(DATA, VAL))
    assert [each.labels for each in vk.load(tmp_path).predict(VAL)] == [each.labels for each in VAL.samples]


def test_a_single_tag_needs_one_output():
    data = vk.open_dataset([each.picture for each in DATA.samples], labels=[["blue"] * (at % 2) for at in range(48)])
    model = replace(PLAIN, model=linear(1), epochs=30, learning_rate=0.1, validation=0).fit(data)
    assert [each.labels for each in model.predict(data)] == [each.labels for each in data.samples]


@given(st.lists(st.tuples(*[st.integers(0, 1)] * 3), min_size=1, max_size=30))
def test_a_tags_weight_is_what_balancing_does_to_its_odds(rows):
    labels, classes = np.array(rows), list("abc")
    varies = labels.std(axis=0) > 0

    def odds(labels):
        return labels[:, varies].sum(axis=0) / (1 - labels[:, varies]).sum(axis=0)

    counts = MULTI_LABEL.target_counts("oversample", classes, labels)
    order = epoch_order(MULTI_LABEL.strata(labels), counts, np.random.default_rng(0))
    assert set(order) == set(range(len(labels)))
    assert MULTI_LABEL.class_weights(None, classes, labels) == pytest.approx(1)
    for balance in ("weights", "oversample"):
        assert (MULTI_LABEL.class_weights(balance, classes, labels)[~varies] == 1).all()
    assert MULTI_LABEL.class_weights("weights", classes, labels)[varies] * odds(labels) == pytest.approx(1)


def test_oversampling_repeats_the_pictures_of_a_rare_tag():
    labels = np.array([[1, 0]] * 18 + [[1, 1]] * 2 + [[0, 0]] * 5)
    assert MULTI_LABEL.target_counts("oversample", ["common", "rare"], labels).tolist() == [18, 20, 5]
    assert MULTI_LABEL.class_weights("oversample", ["common", "rare"], labels) == pytest.approx([38 / 20, 10])


def test_counts_are_refused():
    with pytest.raises(vk.VisionkitError, match="can't be met for tags"):
        replace(PLAIN, model=linear(), balance={"red": 60}).fit(DATA)


def test_the_last_layer_is_fitted_and_tells_whether_a_mirror_changes_the_tags():
    labels = torch.from_numpy(DATA.labels)
    module = nn.Sequential(nn.Linear(30, 3))

    def split(order):
        features = labels[:, order].repeat(1, 10).float()
        return Split(lambda indices, _: features[indices], DATA.labels, "cpu", SINGLE_PROCESS)

    plain = split([0, 1, 2])
    assert fit_last_layer(MULTI_LABEL, module, module[0], plain, np.ones(3, "f"))
    assert MULTI_LABEL.correct(plain.answers(module)[0], DATA.labels).all()
    assert mirror_is_harmless(MULTI_LABEL, module, plain, plain)
    assert not mirror_is_harmless(MULTI_LABEL, module, plain, split([2, 1, 0]))


@pytest.mark.parametrize("night", [1, 0.3])
def test_light_is_left_alone_where_a_tag_depends_on_it(night):
    rng, labels = np.random.default_rng(0), [["sea"] * (at % 2) + ["night"] * (at % 3 == 0) for at in range(60)]
    pictures = [
        ImageEnhance.Brightness(drawn.ground(rng, (8, 8))).enhance(night if "night" in tags else 1) for tags in labels
    ]
    read = read_pictures(vk.open_dataset(pictures, labels=labels), vk.transforms.squash(8))
    assert light_is_harmless(read) == (night == 1)

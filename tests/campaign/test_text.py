import shutil

import numpy as np
import pandas as pd
import pytest

import fairloop
from fairloop.campaign.archive import Saved
from fairloop.campaign.memory import MemoryJournal
from fairloop.errors import InputError
from fairloop.features import sentences
from tests.people import play
from tests.tickets import SETTINGS, text_model, tickets

TABLE, UNSEEN = tickets(400), tickets(200, seed=1)
ANSWERS = {str(row): label for row, label in enumerate(TABLE["urgent"])}


def started(**changes):
    columns = {name: changes.pop(name) for name in list(changes) if isinstance(changes[name], list) and name != "show"}
    return fairloop.Campaign(TABLE | {"urgent": [None] * 400} | columns, **SETTINGS | changes)


def accuracy(model, rows=UNSEEN):
    return (model.predict(rows) == np.array(rows["urgent"])).mean()


def test_prose_is_learned_from_and_shown_and_names_stay_out(tmp_path):
    campaign = started(author=[f"Ann Marie Smith{row}" for row in range(400)], floor=[row % 5 for row in range(400)])
    status, item = campaign.status(), campaign.ask().items[0]
    assert (status["text"], status["shown"], list(status["left_out"])) == (
        ["message"],
        ["message", "floor"],
        ["author"],
    )
    assert item["data"]["message"] == TABLE["message"][int(item["id"])]
    play(campaign, ANSWERS)
    with pytest.raises(InputError, match="cannot write text"):
        campaign.synthesize(1)
    campaign.model.save(tmp_path / "model.json")
    assert accuracy(fairloop.Model.load(tmp_path / "model.json"), UNSEEN | {"floor": [1] * 200}) > 0.9


def test_what_labelers_see_can_change_and_lasts(tmp_path):
    campaign = started(author=[f"Ann Smith{row}" for row in range(400)], instructions="Is it urgent?")
    assert (list(campaign.ask().items[0]["data"]), campaign.ask().instructions) == (["message"], "Is it urgent?")
    campaign.update(show=["AUTHOR", "message"], instructions="Can it wait?")
    for wrong in ("urgent", "absent"):
        with pytest.raises(InputError, match=wrong):
            campaign.update(show=[wrong])
    campaign.save(tmp_path / "saved.zip")
    batch = fairloop.Campaign.load(tmp_path / "saved.zip").ask()
    assert (list(batch.items[0]["data"]), batch.instructions) == (["author", "message"], "Can it wait?")
    assert campaign.status()["shown"] == ["author", "message"]


def test_a_model_of_text_is_verified_and_its_decisions_stay_hidden():
    campaign = started(
        decided=TABLE["urgent"], prediction="decided", metric="equal_opportunity", max_gap=0.5, budget=300
    )
    assert campaign.status()["shown"] == ["message"]
    with pytest.raises(InputError, match="`prediction` column 'decided' cannot be in `show`"):
        campaign.update(show=["message", "Decided"])
    play(campaign, ANSWERS)
    assert campaign.status()["verdict"] == "met"


def test_embeddings_are_learned_from_and_not_shown():
    def photos(labels):
        noise = np.random.default_rng(len(labels)).normal(size=(len(labels), 40))
        return noise + np.array([label == "yes" for label in labels])[:, None]

    for form in (list, np.asarray):  # one column of vectors, or a column for each dimension
        table = {"file": [f"p{row % 7}.png" for row in range(400)], "photo": form(photos(TABLE["urgent"]))}
        campaign = fairloop.Campaign(table | {"region": TABLE["region"], "urgent": [None] * 400}, **SETTINGS)
        assert list(campaign.ask().items[0]["data"]) == ["file"]
        play(campaign, ANSWERS)
        assert accuracy(campaign.model, UNSEEN | {"file": [""] * 200, "photo": form(photos(UNSEEN["urgent"]))}) > 0.9


@pytest.mark.parametrize("strategy", ["auto", "entropy"])
def test_a_batch_holds_no_near_copies(strategy):
    random, words = np.random.default_rng(0), [f"{a}{b}{c}o" for a in "bdfgklm" for b in "aeiu" for c in "nprst"]
    originals = [" ".join(random.choice(words, 14)) for _ in range(40)]
    messages = [f"{originals[row % 40]} {random.choice(words)}" for row in range(400)]
    campaign = started(message=messages, strategy=strategy, batch_size=10, validation_share=0)
    for _ in range(6):
        batch = campaign.ask()
        assert len({int(row_id) % 40 for row_id in batch.ids}) == 10
        campaign.tell({row_id: "yes" if int(row_id) % 2 else "no" for row_id in batch.ids})


@pytest.fixture
def embedded(monkeypatch):
    """The texts that reach the encoder, or its memory of recent ones."""
    seen, embed = [], sentences.SentenceModel.embed
    monkeypatch.setattr(
        sentences.SentenceModel, "embed", lambda model, texts: seen.extend(texts) or embed(model, texts)
    )
    return seen


def test_a_text_model_embeds_each_row_once(tmp_path, embedded):
    campaign = started(text_model=text_model())
    play(campaign, ANSWERS)
    campaign.save(tmp_path / "saved.zip")
    embedded.clear()
    loaded, more = fairloop.Campaign.load(tmp_path / "saved.zip"), pd.DataFrame(UNSEEN).drop(columns="urgent")[:7]
    loaded.update(budget=100)
    loaded.add_rows(more)
    assert loaded.ask().ids
    assert embedded == more["message"].tolist()
    # It has seen none of these words with a label.
    fresh = ["Flames and smoke, the equipment is destroyed", "Beautiful, many thanks"]
    burning, thanking = campaign.model.predict_with_scores(fresh)[1]
    assert burning > thanking


def test_a_campaign_whose_texts_are_not_embedded_yet_is_checked_without_the_encoder(embedded):
    journal = started(text_model=text_model(), validation=UNSEEN)._journal
    saved = Saved(journal.id, {"definition": journal.definition.to_json()}, [])
    embedded.clear()
    MemoryJournal.restored(saved, {table_id: journal.tables.get(table_id) for table_id in saved.table_ids}, {})
    assert embedded == []


def test_a_folder_is_pinned_by_its_digest(tmp_path):
    from huggingface_hub import snapshot_download

    files = ["tokenizer.json", "onnx/model_quantized.onnx"]
    shutil.copytree(snapshot_download(text_model(), allow_patterns=files), folder := tmp_path / "encoder")
    local, named = map(sentences.SentenceModel.find, (str(folder), text_model()))
    assert (local.digest, local.revision, len(named.revision)) == (named.digest, None, 40)
    (folder / "tokenizer.json").write_text((folder / "tokenizer.json").read_text() + " ")
    with pytest.raises(InputError, match="differ from those that the model was trained with"):
        local.embed(["A text that no test has embedded."])
    with pytest.raises(InputError, match=r"needs the files onnx/model\.onnx"):
        started(text_model=str(tmp_path))


def test_a_text_model_needs_text():
    with pytest.raises(InputError, match="no column was found to hold prose"):
        started(message=[row % 3 for row in range(400)], text_model=text_model())

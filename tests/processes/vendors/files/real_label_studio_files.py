"""The `label-studio` preset against a real Label Studio. `make test-label-studio` runs it."""

import json

import fairloop
from fairloop.vendors.files.batches import write_batch
from fairloop.vendors.label_studio.project import label_config
from tests.people import SETTINGS, hide, people
from tests.processes.vendors.label_studio_server import running_label_studio
from tests.vendors.files.tools import annotation


def test_label_studio_imports_a_batch_file_and_its_export_imports_back(tmp_path):
    table, answers = hide(people())
    campaign = fairloop.Campaign(table, **SETTINGS, budget=10, strategy="entropy")
    write_batch(batch := campaign.ask(), tmp_path / "batch.json", "label-studio")
    with running_label_studio(tmp_path) as studio:
        project = studio.call("POST", "/api/projects/", {"title": "Files", "label_config": label_config(batch.choices)})
        path = f"/api/projects/{project['id']}"
        tasks = studio.call(
            "POST", f"{path}/import?return_task_ids=true", json.loads((tmp_path / "batch.json").read_text())
        )
        for place, (task, row_id) in enumerate(zip(tasks["task_ids"][:9], batch.ids, strict=False)):
            given = {"result": annotation(answers[row_id])["result"], "was_cancelled": place == 8}
            studio.call("POST", f"/api/tasks/{task}/annotations/", given)
        export = studio.call("GET", f"{path}/export?exportType=JSON&download_all_tasks=true")
    (tmp_path / "export.json").write_text(json.dumps(export))
    receipt = campaign.import_labels(tmp_path / "export.json", preset="label-studio")
    assert [receipt[name] for name in ("accepted", "skips", "empty", "open")] == [9, 1, 1, 1]
    labels = campaign.labels().set_index("id")["label"]
    assert labels[batch.ids[:8]].tolist() == [answers[row_id] for row_id in batch.ids[:8]]
    assert batch.ids[8] not in labels

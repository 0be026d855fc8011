"""The part of a campaign's report that names what it rests on."""

from fairloop.campaign.pack import Pack
from fairloop.phrases import counted, minute, words
from fairloop.report.blocks import Bullets, Section, Table


def pack_section(pack: Pack) -> Section:
    model, named = pack["model"], pack["tables"] | {"labels": pack["labels"]}
    digests = [[f"Model, version {model['version']}", model["digest"] or "none: it cannot be stored"]] if model else []
    digests += [[f"{words(role)}, {counted(each['rows'], 'row')}", each["digest"]] for role, each in named.items()]
    caption = (
        "A model's digest is also in its ONNX file. That of the labels is the SHA-256 of their export as CSV, and that "
        "of a table is of its cells."
    )
    releases = ", ".join(f"{name} {release}" for name, release in pack["libraries"].items())
    lines = [
        f"The same tables, settings and answers give the same results again, with seed {pack['seed']}. "
        f"This report was written by Fairloop {pack['fairloop']}, with {releases}.",
    ]
    current = dict(pack["settings"])
    for change in pack["changes"]:
        changed = [f"{name} from {current.get(name)} to {value}" for name, value in change["settings"].items()]
        lines.append(f"Changed at {minute(change['at'])}: {', '.join(changed)}.")
        current |= change["settings"]
    return Section("What this rests on", [Table(["", "Digest"], digests, caption=caption), Bullets(lines)])

"""Importing an uploaded file of labels."""

from fairloop.store.calls import call
from fairloop.store.runner import Context
from fairloop.vendors.files import ImportReceipt
from fairloop.vendors.files.importing import import_labels
from fairloop.vendors.files.options import ImportOptions


@call(exclusive="label-files")
def import_label_file(context: Context, campaign_id: str, file_id: str, options: ImportOptions) -> ImportReceipt:
    with context.store.transit.taken_as_file(file_id) as path:
        return import_labels(context.campaign(campaign_id), path, options)

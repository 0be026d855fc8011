"""The inspection of an uploaded table."""

from collections.abc import Mapping

from fairloop.analysis.inspect import InspectionResult, inspect
from fairloop.store.calls import call
from fairloop.store.runner import Context
from fairloop.tasks.tables import named_table


@call
def inspect_upload(context: Context, table_id: str, settings: Mapping[str, object]) -> InspectionResult:
    return inspect(named_table(context, table_id, "table"), **settings)

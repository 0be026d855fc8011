"""A client's calls on the service as a whole: its tables, and starting and finding campaigns."""

import copy
import io
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack, cast
from urllib.parse import quote

from fairloop.api.options import CampaignSettings
from fairloop.api.transport import Transport
from fairloop.docstrings import fill_docstring
from fairloop.errors import FairloopError, InputError, TooLargeError
from fairloop.limits import MAX_UPLOAD_BYTES
from fairloop.phrases import with_name

if TYPE_CHECKING:
    from fairloop.analysis.inspect import InspectionResult
    from fairloop.campaign.status import Status


class ServiceCalls(Transport):
    def campaign(self, campaign_id: str) -> Self:
        """Work on a campaign that exists.

        Args:
            campaign_id: Its id.

        Returns:
            A client for it, with the same address and token.

        Example:
            >>> client.campaign(campaign.id).status()["budget"]["spent"]
            10
        """
        bound = copy.copy(self)
        bound.id = campaign_id
        return bound

    def upload(self, table: Any) -> str:
        """Store a table on the service, for routes that take a table's id. `create` needs no such step.

        Args:
            table: A path, a DataFrame or a list of records.

        Returns:
            The table's id.

        Example:
            >>> table_id = client.upload(people)
            >>> campaign.call("POST", campaign.path("/rows"), json={"table": table_id})["rows"]["unlabeled"]
            370
        """
        return str(self.call("POST", "/v1/tables", body=table_body(table))["id"])

    def inspect(self, table: Any, **settings: object) -> "InspectionResult":
        """Show how the service would read each column of a table. The table is not kept.

        Args:
            table: A path, a DataFrame or a list of records.
            **settings: As for `fairloop.inspect`.

        Returns:
            What `fairloop.inspect` does.

        Example:
            >>> client.inspect({"zip": ["02139", "10027"]})["columns"][0]["role"]
            'code'
        """
        table_id = self.upload(table)
        try:
            return cast("InspectionResult", self.call("POST", "/v1/inspections", json={"table": table_id, **settings}))
        finally:
            with suppress(FairloopError):
                self.call("DELETE", f"/v1/tables/{table_id}")

    def create(
        self, table: Any, *, validation: Any = None, test: Any = None, **settings: Unpack[CampaignSettings]
    ) -> Self:
        """Upload the tables and start a campaign.

        Args:
            table: A path, a DataFrame or a list of records. The label is empty in the rows to choose from.
            validation: Labeled rows to measure on. Without them, a share of the budget buys a random sample.
            test: Labeled rows that are only reported on.
            {settings}

        Returns:
            A client for the new campaign.

        Example:
            >>> client.create(table, **settings, max_gap=0.1).status()["settings"]["max_gap"]
            0.1
        """
        from fairloop.tables.indexes import check_row_numbers

        check_row_numbers(table, settings.get("id_column"))
        tables = {"validation": validation, "test": test}
        ids: dict[str, str] = {}
        once = {"Idempotency-Key": uuid.uuid4().hex}
        with self._discarding_if_refused(ids.values()):
            ids.update((role, self.upload(given)) for role, given in tables.items() if given is not None)
            sent = {"json": ids | with_name(settings, table), "body": table_body(table), "headers": once}
            return self.campaign(self.call("POST", "/v1/campaigns/with-table", **sent)["id"])

    def campaigns(self) -> "list[Status]":
        """List the service's campaigns.

        Returns:
            Each one's status, with `created_at`, newest first.

        Example:
            >>> campaign.id in [status["id"] for status in client.campaigns()]
            True
        """
        return list(self.call("GET", "/v1/campaigns")["campaigns"])

    def path(self, rest: str = "") -> str:
        """Name one of this campaign's routes, for `call` or `request`.

        Args:
            rest: What follows the campaign's id.

        Returns:
            The route's path.

        Example:
            >>> campaign.path("/history") == f"/v1/campaigns/{campaign.id}/history"
            True
        """
        if self.id is None:
            raise InputError("This client names no campaign. Use `client.campaign(id)` or `client.create(...)`.")
        return f"/v1/campaigns/{quote(self.id, safe='')}{rest}"

    @contextmanager
    def _discarding_if_refused(self, table_ids: Iterable[str]) -> Iterator[None]:
        """Leave no rows behind on the service that nothing will use."""
        try:
            yield
        except InputError:
            for table_id in table_ids:
                with suppress(FairloopError):
                    self.call("DELETE", f"/v1/tables/{table_id}")
            raise


# Their meanings would load NumPy, which a client does without.
fill_docstring(
    ServiceCalls.create,
    [("**settings", f"As `help(fairloop.Campaign)` explains: {', '.join(CampaignSettings.__annotations__)}.")],
)


def table_body(table: Any) -> bytes | Path:
    """A path as it is, and a table in memory as Parquet."""
    if isinstance(table, str | os.PathLike):
        if not (Path(table).is_file() and os.access(table, os.R_OK)):
            raise InputError(f"Cannot read {table}: it is not a readable file.")
        if Path(table).stat().st_size > MAX_UPLOAD_BYTES:
            raise TooLargeError(f"{table} is over the limit of {MAX_UPLOAD_BYTES / 2**30:g} GiB. Split it.")
        return Path(table)
    import pyarrow.parquet

    from fairloop.tables.read import read_table

    rows, content = read_table(table), io.BytesIO()
    words = [field.name for field in rows.schema if not pyarrow.types.is_floating(field.type)]
    pyarrow.parquet.write_table(rows, content, use_dictionary=words, write_statistics=False)
    return content.getvalue()

"""Look through a campaign's labels, correct one, and settle ties."""

from typing import cast, get_args

from flask import request

from fairloop.errors import InputError
from fairloop.tasks.review import PAGE_ROWS, Selection, correct_label, review_rows
from fairloop_gateway.context import current, run
from fairloop_gateway.web.campaigns import campaign_page
from fairloop_gateway.web.pages import Page, go_to, route


def _filters() -> dict[str, str]:
    return {name: value for name in ("rows", "labeler", "row", "page") if (value := request.args.get(name))}


@route("GET", "/campaigns/<campaign_id>/labels")
def labels(campaign_id: str, problem: str = "") -> Page:
    filters, page = _filters(), min(max(1, request.args.get("page", 1, type=int)), 10**9)
    selection = cast(Selection, filters["rows"] if filters.get("rows") in get_args(Selection) else "labeled")
    labeler, row_id = filters.get("labeler", ""), filters.get("row", "").strip()
    rows, total = run(review_rows, campaign_id, selection, labeler, row_id, page - 1)
    return campaign_page(
        "labels.html",
        campaign_id,
        422 if problem else 200,
        rows=rows,
        total=total,
        page=page,
        pages=-(-total // PAGE_ROWS),
        filters=filters,
        labelers=sorted(current(campaign_id).ledger.accounts),
        problem=problem,
    )


@route("POST", "/campaigns/<campaign_id>/labels")
def correct(campaign_id: str) -> Page:
    row_id, label, was = (request.form.get(name, "") for name in ("id", "label", "was"))
    try:
        run(correct_label, campaign_id, row_id, label, was)
    except InputError as error:
        return labels(campaign_id, str(error))
    return go_to("labels", campaign_id=campaign_id, _anchor=request.form.get("place"), **_filters())

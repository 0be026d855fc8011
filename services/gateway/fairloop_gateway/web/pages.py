"""What every page shares: the guard, the headers, the templates and the error page."""

from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from flask import Blueprint, Response, g, redirect, request, url_for
from jinja2 import ChoiceLoader, PackageLoader
from werkzeug import wrappers
from werkzeug.exceptions import Forbidden

from fairloop.limits import MAX_COLUMNS, MAX_UPLOAD_BYTES
from fairloop.report.page import TEMPLATES
from fairloop_gateway.access import View, unguarded
from fairloop_gateway.problems import explain
from fairloop_gateway.web import sessions

Page = wrappers.Response

pages = Blueprint("web", __name__)

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_TITLES = {409: "Not ready yet", 413: "Too large", 422: "That did not work"}
_MAX_FIELDS = 3 * MAX_COLUMNS + 100  # a form has three boxes for each column
_public: set[str] = set()
_uploads: set[str] = set()
_templates = TEMPLATES.overlay(loader=ChoiceLoader([PackageLoader(__package__), PackageLoader("fairloop.report")]))


def route(method: str, rule: str, *, public: bool = False, uploads: bool = False) -> Callable[[View], View]:
    """A page needs a session unless it is `public`, which is only for pages that hold no data."""

    def add(view: View) -> View:
        pages.add_url_rule(rule, view_func=unguarded(view), methods=[method])
        for endpoints, belongs in ((_public, public), (_uploads, uploads)):
            if belongs:
                endpoints.add(f"{pages.name}.{view.__name__}")
        return view

    return add


def render(template: str, code: int = 200, **values: Any) -> Page:
    """A live page asks again with the ETag, and gets nothing if nothing has changed."""
    shared = {"url": url, "csrf": sessions.csrf_token, "signed_in": g.get("signed_in", False), "path": request.path}
    response = Response(_templates.get_template(template).render(shared | values), code)
    if code == 200:
        response.add_etag()
    return response.make_conditional(request)


def url(view: str, **arguments: Any) -> str:
    return url_for(f"{pages.name}.{view}", **arguments)


def go_to(view: str, **arguments: Any) -> Page:
    return redirect(url(view, **arguments), 303)


@pages.before_request
def _guard() -> Page | None:
    if request.endpoint not in _public:
        if not sessions.is_signed_in():
            return go_to("sign_in", next=request.path if request.method == "GET" and request.path != "/" else None)
        g.signed_in, request.max_form_parts = True, _MAX_FIELDS
    if request.endpoint in _uploads:
        request.max_content_length = MAX_UPLOAD_BYTES
    elif request.endpoint in _public:
        request.max_content_length = 2**16
    if request.method == "POST" and not sessions.is_own_form():
        raise Forbidden("This form has expired, or came from another site. Go back, reload the page and try again.")
    return None


@pages.after_request
def _protect(response: Response) -> Response:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    sessions.keep_cookie(response)
    return response


@pages.errorhandler(Exception)
def _failed(error: Exception) -> Page:
    problem = explain(error)
    title = _TITLES.get(problem.status) or HTTPStatus(problem.status).phrase
    return render("error.html", problem.status, title=title, detail=problem.detail)

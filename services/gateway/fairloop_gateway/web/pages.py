"""What every page shares: the guard, the headers, the templates and the error page."""

import secrets
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, TypeVar

from flask import Blueprint, Response, current_app, g, redirect, request, url_for
from flask.blueprints import BlueprintSetupState
from jinja2 import ChoiceLoader, PackageLoader
from werkzeug import wrappers
from werkzeug.exceptions import Forbidden, MethodNotAllowed, NotFound
from werkzeug.http import generate_etag

from fairloop.digests import json_digest
from fairloop.limits import MAX_COLUMNS
from fairloop.report.page import TEMPLATES
from fairloop_gateway.access import View, unguarded
from fairloop_gateway.problems import explain
from fairloop_gateway.transfers import expect_form_files
from fairloop_gateway.web import sessions

Page = wrappers.Response
Sent = TypeVar("Sent", bound=Page)

pages = Blueprint("web", __name__)

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_TITLES = {409: "Not ready yet", 413: "Too large", 422: "That did not work"}
_MAX_FIELDS = 6 * MAX_COLUMNS + 100  # a form has six boxes for each column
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
    once = secrets.token_hex(16)
    text = _templates.get_template(template).render(shared | {"once": once} | values)
    response = Response(text, code)
    if code == 200:
        response.set_etag(generate_etag(text.replace(once, "").encode(errors="replace")))
    return response.make_conditional(request)


def submission_id() -> str:
    """The same whenever one page's form is sent again with the same values. Name what a form makes by it."""
    values = {name: request.form.getlist(name) for name in request.form if name != "csrf"}
    return json_digest([request.path, values, "once" in values or secrets.token_hex(16)])[-32:]


def url(view: str, **arguments: Any) -> str:
    return url_for(f"{pages.name}.{view}", **arguments)


def go_to(view: str, **arguments: Any) -> Page:
    return redirect(url(view, **arguments), 303)


def _lead_back() -> Page | None:
    """A browser at an address that is no page, such as a refused form's, gets the page above it or one that says so."""
    error = request.routing_exception
    if error is None or request.method != "GET" or request.path.startswith("/v1/"):
        return None
    if "text/html" not in request.headers.get("Accept", "") and not sessions.has_cookie():
        return None
    routes, path = current_app.url_map.bind(""), request.path
    if isinstance(error, MethodNotAllowed) or path.endswith("/"):
        while path:
            path = path.rpartition("/")[0]
            if routes.test(path or "/", "GET") and not path.startswith("//"):
                return redirect(request.script_root + (path or "/"), 303)
    g.signed_in = sessions.is_signed_in()
    return _protect(_failed(NotFound("There is no page at this address.")))


@pages.record_once
def _before_the_apis_guard(state: BlueprintSetupState) -> None:
    state.app.before_request_funcs.setdefault(None, []).insert(0, _lead_back)


@pages.before_request
def _guard() -> Page | None:
    if request.endpoint not in _public:
        if not sessions.is_signed_in():
            return go_to("sign_in", next=request.path if request.method == "GET" and request.path != "/" else None)
        g.signed_in, request.max_form_parts = True, _MAX_FIELDS
    if request.endpoint in _uploads:
        expect_form_files()
    elif request.endpoint in _public:
        request.max_content_length = 2**16
    if request.method == "POST" and not sessions.is_own_form():
        raise Forbidden("This form has expired, or came from another site. Go back, reload the page and try again.")
    return None


@pages.after_request
def _protect(response: Sent) -> Sent:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    sessions.keep_cookie(response)
    return response


@pages.errorhandler(Exception)
def _failed(error: Exception) -> Page:
    problem = explain(error)
    title = _TITLES.get(problem.status) or HTTPStatus(problem.status).phrase
    return render("error.html", problem.status, title=title, detail=problem.detail)

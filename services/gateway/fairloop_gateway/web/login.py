"""The pages that need no session. None of them holds any data."""

import re
from pathlib import Path

from flask import Response, jsonify, redirect, request, send_from_directory
from werkzeug.exceptions import Unauthorized

from fairloop.report.page import STYLESHEET
from fairloop_gateway.access import identify
from fairloop_gateway.web import sessions
from fairloop_gateway.web.forms import Field, Form
from fairloop_gateway.web.pages import Page, go_to, render, route

_TOKEN = Field("token", "Token", "password", "`fairloop token` prints it, on the machine that runs Fairloop.", True)
_OWN_PATH = re.compile(r"(/[\w-]+)+", re.ASCII)


@route("GET", "/sign-in", public=True)
def sign_in() -> Page:
    return render("sign_in.html", form=Form([_TOKEN]))


@route("POST", "/sign-in", public=True)
def check_token() -> Page:
    try:
        key = identify(request.form.get("token", "").strip())
        refusal = key and "This is a labeler key. Use it on the labeling page."
    except Unauthorized:
        refusal = "This is not the token. Check that all of it was copied."
    if refusal:
        return render("sign_in.html", 422, form=Form([_TOKEN], errors={"token": refusal}))
    sessions.begin_session()
    wanted = request.args.get("next", "")
    return redirect(request.script_root + wanted, 303) if _OWN_PATH.fullmatch(wanted) else go_to("campaigns")


@route("GET", "/session", public=True)
def session() -> Page:
    """A page asks before it sends a form, which it keeps while the user signs in again."""
    return jsonify(signed_in=sessions.is_signed_in(), csrf=sessions.csrf_token())


@route("POST", "/sign-out")
def sign_out() -> Page:
    sessions.end_session()
    return go_to("sign_in")


@route("GET", "/label", public=True)
def label() -> Page:
    """Its script gets rows from the public API, with the labeler's key."""
    return render("label.html")


@route("GET", "/assets/<name>", public=True)
def asset(name: str) -> Page:
    if name != "blocks.css":
        return send_from_directory(Path(__file__).with_name("assets"), name)
    response = Response(STYLESHEET, mimetype="text/css", headers={"Cache-Control": "no-cache"})
    response.add_etag()
    return response.make_conditional(request)

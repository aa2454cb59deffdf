"""Runs Django's cache and sessions through two nodes: django_site.py URL_A URL_B. It empties the database."""

import faulthandler
import sys
import time

import django
from django.conf import settings
from django.contrib import auth
from django.core.cache import caches
from django.core.management import call_command
from django.http import HttpResponse
from django.test import Client, override_settings
from django.urls import path

faulthandler.dump_traceback_later(60, exit=True)

url_a, url_b = sys.argv[1:]
BACKEND = "django.core.cache.backends.redis.RedisCache"
settings.configure(
    SECRET_KEY="only for this test",
    ALLOWED_HOSTS=["testserver"],
    ROOT_URLCONF=__name__,
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes"],
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
    ],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
    # The default hasher is slow by design.
    PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
    CACHES={"default": {"BACKEND": BACKEND, "LOCATION": url_a}, "b": {"BACKEND": BACKEND, "LOCATION": url_b}},
    SESSION_ENGINE="django.contrib.sessions.backends.cache",
)
django.setup()
a, b = caches["default"], caches["b"]


def log_in(request):
    user = auth.authenticate(request, username=request.POST["name"], password=request.POST["password"])
    auth.login(request, user)
    return HttpResponse()


def visit(request):
    if not request.user.is_authenticated:
        return HttpResponse("nobody")
    request.session["visits"] = request.session.get("visits", 0) + 1
    return HttpResponse(f"{request.user.username} {request.session['visits']}")


def log_out(request):
    auth.logout(request)
    return HttpResponse()


urlpatterns = [path("login", log_in), path("visit", visit), path("logout", log_out)]


def cache():
    value = {"list": [1, 2.5, None], "bytes": bytes(range(256)), "text": "żółw"}
    a.set("object", value)
    assert b.get("object") == value
    assert b.get("absent", "fallback") == "fallback"
    assert not b.add("object", "other")
    assert b.add("added", "first")
    assert a.get_or_set("added", "second") == "first"
    assert a.delete("added")
    assert not b.delete("added")

    a.set("count", 1)
    assert (b.incr("count"), a.incr("count", 10), b.decr("count", 20), a.get("count")) == (2, 12, -8, -8)
    try:
        b.incr("absent")
    except ValueError:
        pass
    else:
        raise AssertionError("an absent key was incremented")

    many = {f"many{i}": [i] for i in range(50)}
    assert a.set_many(many) == []
    assert b.get_many([*many, "absent"]) == many
    b.delete_many(list(many)[1:])
    assert a.get_many(many) == {"many0": [0]}

    # These two are due first, so they would be gone by the time that the others are.
    a.set("prolonged", 1, timeout=1)
    assert b.touch("prolonged", 60)
    a.set("for-ever", 1, timeout=1)
    assert b.touch("for-ever", None)
    assert not b.touch("absent")
    start = time.monotonic()
    a.set("brief", 1, timeout=1)
    a.set_many({"brief1": 1, "brief2": 1}, timeout=1)
    assert b.touch("count", 1)
    while b.get_many(["brief", "brief1", "brief2", "count"]):
        time.sleep(0.02)
    assert time.monotonic() - start > 0.98
    assert a.has_key("prolonged") and a.has_key("for-ever")

    assert b.clear()
    assert a.get_many(["object", "many0", "prolonged", "for-ever"]) == {}


def sessions():
    call_command("migrate", verbosity=0)
    auth.get_user_model().objects.create_user("ada", password="sesame")
    through_b = override_settings(SESSION_CACHE_ALIAS="b")
    browser = Client()
    assert browser.get("/visit").content == b"nobody"
    assert browser.post("/login", {"name": "ada", "password": "sesame"}).status_code == 200
    cookie = browser.cookies["sessionid"].value
    assert browser.get("/visit").content == b"ada 1"
    with through_b:
        assert browser.get("/visit").content == b"ada 2"
    assert browser.get("/visit").content == b"ada 3"
    with through_b:
        assert browser.post("/logout").status_code == 200
    # Logging out must end the session in the cache, not only in the browser.
    browser.cookies["sessionid"] = cookie
    assert browser.get("/visit").content == b"nobody"


cache()
sessions()

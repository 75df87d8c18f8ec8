"""The part of Kubeflow Pipelines' REST API that a deployment uses, on loopback."""

import contextlib
import itertools
import json
import logging
import re
import threading

import flask
import yaml
from werkzeug.serving import make_server

PAGE = 2  # Less than is asked for, as a server may give.
PARAMETER_TYPES = {"STRING": str, "LIST": list, "NUMBER_INTEGER": int, "NUMBER_DOUBLE": int | float}


class Api:
    def __init__(self):
        self.tables = {
            k: [] for k in ("pipeline", "pipeline_version", "experiment", "recurring_run", "run")
        }
        self.changes = []
        self.ids = itertools.count(1)
        self.release, self.token, self.forbidden = "2.17.0", None, set()
        self.profile = None  # With several users, the caller's only namespace.

    def add(self, table, fields):
        self.tables[table].append(fields | {f"{table}_id": f"{table}-{next(self.ids)}"})
        return self.tables[table][-1]

    def add_named(self, table, name, **fields):
        if any(row["display_name"] == name for row in self.tables[table]):
            flask.abort(409)
        return self.add(table, {"display_name": name, **fields})

    def authorize(self, table):
        """With several users, only a pipeline may have no namespace, and then everyone has it."""
        request = flask.request
        if self.token and request.headers.get("Authorization") != f"Bearer {self.token}":
            flask.abort(flask.redirect("/dex/auth"))
        fields = request.args.to_dict() | (request.get_json(silent=True) or {})
        namespace = fields.get("namespace")
        if table in self.forbidden or (self.profile and namespace and namespace != self.profile):
            flask.abort(403)
        is_placed = namespace or "experiment_id" in fields
        if self.profile and table in ("experiments", "runs", "recurringruns") and not is_placed:
            flask.abort(400)

    def check_run(self, run):
        """A run or a schedule must suit the version that it names."""
        wanted = run["pipeline_version_reference"]["pipeline_version_id"]
        (version,) = (
            v for v in self.tables["pipeline_version"] if v["pipeline_version_id"] == wanted
        )
        declared = next(yaml.safe_load_all(version["spec"]))["root"]["inputDefinitions"]
        for name, value in run["runtime_config"]["parameters"].items():
            assert isinstance(value, PARAMETER_TYPES[declared["parameters"][name]["parameterType"]])
        if "trigger" in run:
            assert len(run["trigger"]["cron_schedule"]["cron"].split()) == 6
            assert 1 <= int(run["max_concurrency"]) <= 10

    def page(self, table):
        arguments, rows = flask.request.args, self.tables[table]
        if self.profile and table == "pipeline":
            rows = [row for row in rows if row["namespace"] == arguments.get("namespace")]
        for test in json.loads(arguments.get("filter") or "{}").get("predicates", []):
            wanted = test.get("stringValue") or test["string_value"]
            rows = [row for row in rows if row[test["key"]] == wanted]
        start = int(arguments.get("page_token") or 0)
        more = {"next_page_token": str(start + PAGE)} if start + PAGE < len(rows) else {}
        key = "recurringRuns" if table == "recurring_run" else f"{table}s"
        return ({key: rows[start : start + PAGE]} if rows else {}) | more

    def respond(self, path):
        request = flask.request
        self.authorize(path)
        if request.method != "GET":
            self.changes.append(path)
        match request.method, path.replace("recurringruns", "recurring_runs").split("/"):
            case "GET", ["healthz"]:
                return {"multi_user": self.profile is not None, "tag_name": self.release}
            case "GET", ["pipelines", _, "versions"]:
                return self.page("pipeline_version")
            case "GET", [table]:
                return self.page(table.removesuffix("s"))
            case "POST", ["pipelines", upload]:
                name, spec = request.args["name"], request.files["uploadfile"].read().decode()
                assert re.fullmatch(r"[a-z0-9][a-z0-9-]{0,127}", name)
                version = self.add_named("pipeline_version", name, spec=spec)
                if upload == "upload_version":
                    return version
                return self.add_named("pipeline", name, namespace=request.args.get("namespace"))
            case "POST", ["experiments"]:
                return self.add_named("experiment", request.json["display_name"])
            case "POST", [table]:
                self.check_run(request.json)
                status = {"ENABLE": "ENABLED", "DISABLE": "DISABLED"}.get(request.json.get("mode"))
                return self.add(table.removesuffix("s"), request.json | {"status": status})
            case method, ["recurring_runs", target]:
                identity, _, verb = target.partition(":")
                schedules = self.tables["recurring_run"]
                (schedule,) = (row for row in schedules if row["recurring_run_id"] == identity)
                if method == "DELETE":
                    schedules.remove(schedule)
                    for run in self.tables["run"]:
                        if run.get("recurring_run_id") == identity and run["state"] == "RUNNING":
                            run["state"] = "KILLED"
                else:
                    schedule["status"] = f"{verb.upper()}D"
                return {}
        return flask.abort(404)


@contextlib.contextmanager
def api_server():
    api, app = Api(), flask.Flask(__name__)
    app.route("/apis/v2beta1/<path:path>", methods=["GET", "POST", "DELETE"])(api.respond)
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, app)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield api, f"http://127.0.0.1:{server.port}"
    finally:
        server.shutdown()

"""A real Prometheus on loopback, and the queries that Grafana would send it."""

import json
import re
import subprocess
import time
import urllib.error
import urllib.parse
import urllib.request

from harness import PATIENCE_S, ROOT, wait_for

DOCKER = ROOT / "docker"
RANGE_S = 300


def settings_in(folder, token):
    """Compose's settings, with their rules and the token's file in `folder`."""
    (folder / "alerts.yml").symlink_to(DOCKER / "prometheus/alerts.yml")
    (folder / "scrape-token").write_text(token)
    settings = (DOCKER / "prometheus/prometheus.yml").read_text()
    return settings.replace("/tmp/penstock-token", str(folder / "scrape-token"))


class Prometheus:
    """With Compose's settings and rules, but other targets and shorter intervals."""

    def __init__(self, folder, services, interval="500ms", token="unused"):
        targets = json.dumps([service.url.removeprefix("http://") for service in services])
        settings = settings_in(folder, token).replace('["penstock:9464"]', targets)
        assert targets in settings
        (folder / "prometheus.yml").write_text(re.sub(r"(?<=_interval: )\w+", interval, settings))
        self._log = folder / "prometheus.log"
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [
                    "prometheus",
                    f"--config.file={folder}/prometheus.yml",
                    f"--storage.tsdb.path={folder}/data",
                    "--web.listen-address=127.0.0.1:0",
                ],
                stderr=log,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def _address(self):
        log = self._log.read_text()
        assert self._process.poll() is None, log
        match = re.search(r'"Listening on".* address=(127\.0\.0\.1:\d+)', log)
        return "Server is ready" in log and match and match[1]

    def get(self, path, **parameters):
        url = f"http://{wait_for(self._address)}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(url, timeout=PATIENCE_S) as response:
                return json.load(response)["data"]
        except urllib.error.HTTPError as error:
            raise AssertionError(f"{parameters}: {error.read().decode()}") from None

    def query(self, expr, instant=True):
        """The labels and the last value of each series that has a number."""
        if instant:
            result = self.get("query", query=expr)["result"]
        else:
            end = time.time()
            reply = self.get("query_range", query=expr, start=end - RANGE_S, end=end, step=1)
            result = reply["result"]
        last = [(each["metric"], each.get("value") or each["values"][-1]) for each in result]
        return [(labels, float(value)) for labels, (_, value) in last if value != "NaN"]


class Dashboard:
    """One of docker/grafana/dashboards, with its variables as chosen or at their defaults."""

    def __init__(self, name, **chosen):
        self.json = json.loads((DOCKER / f"grafana/dashboards/{name}.json").read_text())
        self.variables = [v for v in self.json["templating"]["list"] if v["type"] != "datasource"]
        self._values = {"__range": f"{RANGE_S}s", "__rate_interval": "1m", "__interval": "1s"}
        for variable in self.variables:
            default = variable.get("allValue", variable["current"]["value"])
            self._values[variable["name"]] = chosen.get(variable["name"], default)

    def expand(self, expr):
        return re.sub(r"\$(\w+)", lambda name: str(self._values[name[1]]), expr)

    def choices(self, prometheus):
        """What each variable's menu offers."""
        menus = {}
        for variable in self.variables:
            if match := re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]):
                selector = {"match[]": self.expand(match[1])}
                menus[variable["name"]] = prometheus.get(f"label/{match[2]}/values", **selector)
        return menus

    def results(self, prometheus):
        """By "TYPE TITLE/REFID", the series of each query of a panel or an annotation."""
        results = {}
        for panel in self.json["panels"]:
            for target in panel.get("targets", []):
                series = prometheus.query(self.expand(target["expr"]), target.get("instant"))
                results[f"{panel['type']} {panel['title']}/{target['refId']}"] = series
        for annotation in self.json.get("annotations", {"list": []})["list"]:
            results[annotation["name"]] = prometheus.query(self.expand(annotation["expr"]), False)
        return results

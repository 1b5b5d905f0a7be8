"""The status page in Chromium."""

import json
import re
import shutil
import sys

import networks
import numpy as np
import onnx
import pytest
from clients.peers import without_proxies
from harness import Server, output_of, wait_until
from onnx import helper
from selenium import webdriver
from selenium.webdriver import Keys
from selenium.webdriver.common.by import By

import tilewire as tw

HOSTILE = "<img src=x onerror=alert(1)>'\"$(echo)`echo`&amp;%41?#"
TOKEN = "the-token-of-this-test"
IMAGES = np.ones((2, 3, 32, 32), np.float32)


class Page:
    def __init__(self, browser, server, scheme="http"):
        self.browser, self.server = browser, server
        self.url = f"{scheme}://{server.http_address}/"
        browser.get("about:blank")
        for log in ("browser", "performance"):
            browser.get_log(log)
        browser.get(self.url)

    def all(self, selector, expression="e.innerText"):
        """Of the elements that show. One script reads them, since they may be redrawn."""
        found = "[...document.querySelectorAll(arguments[0])].filter((e) => e.checkVisibility())"
        return self.browser.execute_script(f"return {found}.map((e) => {expression})", selector)

    def text(self, selector):
        return "".join(self.all(selector))

    def rows(self, table):
        return self.all(f"{table} tbody tr", "[...e.cells].map((cell) => cell.innerText)")

    def model(self, name):
        """The last row of that name, by the columns' headings."""
        rows = wait_until(
            lambda: [r for r in self.rows("#models") if r[0] == name], f"{name} shows"
        )
        return dict(zip(self.all("#models th"), rows[-1], strict=True))

    def choose(self, name):
        index = wait_until(lambda: self.all("#models button"), "the models show").index(name)
        self.browser.find_elements(By.CSS_SELECTOR, "#models button")[index].click()
        assert self.text("#title").startswith(f"{name}, version")

    def log_in(self, token):
        wait_until(lambda: self.all("#token"), "a token is asked for")
        field = self.browser.find_element(By.ID, "token")
        field.clear()
        field.send_keys(token, Keys.ENTER)

    def copy(self, what):
        """Presses the button, and returns what then comes out of the clipboard."""
        self.browser.find_element(By.CSS_SELECTOR, f"[data-copies={what}]").click()
        area = self.browser.execute_script(
            "return document.body.appendChild(document.createElement('textarea'))"
        )
        area.send_keys(Keys.CONTROL, "v")
        return area.get_property("value")


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.accept_insecure_certs = True
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    # Its sandbox does not start as root. It resolves no name, and so stays on loopback.
    for flag in [
        "--headless",
        "--no-sandbox",
        "--disable-dev-shm-usage",
        "--no-proxy-server",
        "--window-size=1200,1400",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]:
        options.add_argument(flag)
    driver = shutil.which("chromedriver")
    assert driver, "chromedriver is not installed"  # Selenium would download one.
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


def classifier():
    rng, net = np.random.default_rng(0), networks.Net()
    x = net("Relu", net("Conv", "x", networks.random_filters(rng, 16, 3, 3, 3)))
    x = net("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    x = net("Conv", x, networks.random_filters(rng, 32, 16, 3, 3))
    return net.model(
        {"x": ["batch", 3, 32, 32]}, net("Softmax", net("Flatten", net("GlobalAveragePool", x)))
    )


def hostile():
    """Its input, output and node have that name too. It adds 7."""
    names = [f"{HOSTILE}</script> in", f"{HOSTILE} out"]
    x, y = (helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, [1, 2]) for n in names)
    node = helper.make_node("Add", [x.name, "seven"], [y.name], HOSTILE)
    graph = helper.make_graph(
        [node], "g", [x], [y], [onnx.numpy_helper.from_array(np.float32(7), "seven")]
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=10)


def mixed_types():
    net, kinds = networks.Net(), onnx.TensorProto
    chosen = net(
        "Where", "mask", net("Cast", "x", to=kinds.FLOAT), net("Cast", "n", to=kinds.FLOAT)
    )
    return net.model(
        {"mask": (kinds.BOOL, [2]), "x": (kinds.BFLOAT16, [2]), "n": (kinds.INT64, [])}, chosen
    )


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, model in [
        ("classifier", classifier()),
        (HOSTILE, hostile()),
        ("mixed", mixed_types()),
    ]:
        onnx.save(model, folder / f"{name}.onnx")
    (folder / f"broken {HOSTILE}.onnx").write_text("not a model")
    cache = tmp_path_factory.mktemp("cache")
    return ["--model-dir", folder, "--model-cache", cache, "--http-listen", "127.0.0.1:0"]


@pytest.fixture(scope="module")
def server(tmp_path_factory, flags):
    server = Server(tmp_path_factory.mktemp("server"), *flags)
    yield server
    assert server.stop() == 0, server.log()


@pytest.fixture
def page(browser, server):
    yield Page(browser, server)
    assert browser.get_log("browser") == []


def run_copied(page, **variables):
    """Runs both calls as they come from the clipboard, and returns the first output of each."""
    environment = without_proxies() | variables
    python = page.copy("python") + "\nprint(next(iter(outputs.values())).ravel().tolist())"
    assert f'"{page.server.address}"' in python
    from_python = json.loads(output_of(sys.executable, "-c", python, env=environment))
    from_curl = json.loads(output_of("sh", "-c", page.copy("curl"), env=environment))
    return from_python, from_curl["outputs"][0]["data"]


def test_it_lists_the_models_with_their_inputs_and_outputs(page):
    page.choose("classifier")
    states = {row[0]: row[2] for row in page.rows("#models")}
    assert states == {
        HOSTILE: "ready",
        f"broken {HOSTILE}": "failed",
        "classifier": "ready",
        "mixed": "ready",
    }
    assert page.text("#title") == "classifier, version 1, strict math"
    assert page.rows("#tensors") == [
        ["input", "x", "float32", "[batch, 3, 32, 32]"],
        ["output", "y", "float32", "[batch, 32]"],
    ]
    assert f"Version {tw.__version__}" in page.text("#server")


def test_it_says_why_a_model_did_not_load(page, client):
    (error,) = (model.error for model in client.models() if model.state == "failed")
    page.model("classifier")
    assert page.all("#errors p") == [f"broken {HOSTILE}, version 1: {error}"]


def test_rates_and_latency_follow_the_calls(browser, start_server, flags):
    server = start_server(*flags)
    page = Page(browser, server)
    assert [page.model("classifier")[c] for c in ("Calls", "Calls/s", "p99")] == ["0", "0", "–"]

    with tw.Client(server.address) as client:
        for _ in range(20):
            client.model("classifier").run({"x": IMAGES})
        with pytest.raises(tw.Error):
            client.model("classifier").run({"x": IMAGES[0]})
    wait_until(lambda: page.model("classifier")["Calls"] == "21", "the calls show")
    row = page.model("classifier")
    assert (row["Errors"], row["Batch"], page.model("mixed")["Calls"]) == ("1", "1", "0")
    assert float(row["Calls/s"]) >= 0.33
    assert 0 < float(row["Median"].removesuffix(" ms")) <= float(row["p99"].removesuffix(" ms"))


def test_new_figures_do_not_take_the_focus_away(page, client):
    page.choose("classifier")
    calls = page.model("classifier")["Calls"]
    client.model("classifier").run({"x": IMAGES})
    wait_until(lambda: page.model("classifier")["Calls"] != calls, "the call shows")
    assert page.all("#models :focus") == ["classifier"]


def test_the_chart_has_a_bar_for_each_step_of_a_callers_call(browser, start_server, flags):
    page = Page(browser, start_server(*flags))
    page.choose("classifier")
    with tw.Client(page.server.address) as client:
        client.model("classifier").run({"x": IMAGES})
        steps = client.model("classifier").explain({"x": IMAGES}).steps
    wait_until(lambda: "[2, 3, 32, 32]" in page.text("#profiled"), "the call's times show")

    bars = page.all("#chart div", "[e.title, e.offsetHeight / e.parentNode.clientHeight]")
    slowest = page.rows("#slowest")[0][0]
    times, ops = zip(
        *(re.match(r"([\d.]+) ms: (\w+)", title).groups() for title, _ in bars), strict=True
    )
    assert list(ops) == [step.op for step in steps]
    shares = np.float64(times) / np.float64(times).max()
    np.testing.assert_allclose([height for _, height in bars], shares, atol=0.05)
    assert slowest.startswith(f"{max(times, key=float)} ms, ")
    legend = dict(entry.split() for entry in page.all("#legend span"))
    assert legend.keys() == set(ops)
    assert sum(float(share[:-1]) for share in legend.values()) == pytest.approx(100, abs=0.5)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("classifier", 1 / 32), (HOSTILE, 7), ("mixed", 0)],
    ids=["large", "hostile", "mixed"],
)
def test_the_copied_calls_work(page, name, expected):
    page.choose(name)
    for outputs in run_copied(page):
        assert set(outputs) == {expected}


def test_hostile_names_stay_text(page):
    page.choose(HOSTILE)
    assert [row[1] for row in page.rows("#tensors")] == [f"{HOSTILE}</script> in", f"{HOSTILE} out"]
    assert HOSTILE in page.rows("#slowest")[0][3]
    assert page.browser.find_elements(By.TAG_NAME, "img") == []


def test_it_asks_for_nothing_but_itself_and_its_data(page):
    page.choose("classifier")
    events = [
        json.loads(entry["message"])["message"] for entry in page.browser.get_log("performance")
    ]
    urls = {
        e["params"]["request"]["url"] for e in events if e["method"] == "Network.requestWillBeSent"
    }
    assert urls - {"data:,"} == {page.url, f"{page.url}status"}


def test_it_fits_a_narrow_window(page):
    page.choose(HOSTILE)
    screen = {"width": 400, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    page.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    (overflow,) = page.all("html", "e.scrollWidth - e.clientWidth")
    page.browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    assert overflow == 0


def test_behind_tls_and_tokens_it_asks_for_one(
    browser, start_server, flags, certificates, tmp_path
):
    (tmp_path / "tokens").write_text(f"{TOKEN}\n")
    tls = ["--tls-cert", certificates / "server.pem", "--tls-key", certificates / "server.key"]
    page = Page(browser, start_server(*flags, *tls, "--token-file", tmp_path / "tokens"), "https")
    page.log_in(f"not-{TOKEN}")
    assert "token" in wait_until(lambda: page.text("#trouble"), "it is refused")
    assert "classifier" not in page.browser.page_source

    page.log_in(TOKEN)
    page.choose("mixed")
    assert TOKEN not in page.text("body") + page.browser.current_url
    trust = dict.fromkeys(
        ["CURL_CA_BUNDLE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"], certificates / "ca.pem"
    )
    assert run_copied(page, TOKEN=TOKEN, **trust) == ([0, 0], [0, 0])


def test_it_follows_the_folder_and_notices_when_the_server_goes(browser, start_server, tmp_path):
    watching = ["--model-dir", tmp_path, "--model-scan-interval", "10ms"]
    server = start_server(*watching, "--http-listen", "127.0.0.1:0")
    page = Page(browser, server)
    assert "No models are served" in wait_until(lambda: page.text("#empty"), "the page is drawn")

    graph = tw.Graph()
    graph.save(
        tmp_path / "a.tw", outputs={"y": graph.input("x", "float32", (2,)) @ np.ones(2, "f")}
    )
    wait_until(lambda: page.model("a")["State"] == "ready", "the model is ready")
    assert not page.text("#empty")

    (tmp_path / "a.tw").write_text("not a model")
    assert "still serves an earlier file" in wait_until(lambda: page.text("#errors"), "it fails")
    server.stop()
    assert "does not answer" in wait_until(lambda: page.text("#trouble"), "the page notices")

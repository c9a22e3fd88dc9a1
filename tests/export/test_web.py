"""The example's page and the `webgpu` target in headless Chromium, and the example's firmware in QEMU."""

import functools
import http.server
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest

import brazier as bz
from tests.export.models import MODELS, captured
from tests.export.running import BOARD, NATIVE, decoded, require, typed_array

pytestmark = pytest.mark.wide
#: Strokes on the canvas of 280 by 280.
DRAWINGS = {
    "7": [(70, 60), (210, 60), (120, 230)],
    "1": [(40, 30), (36, 160)],
    "0": [(140 + 55 * np.sin(turn), 140 - 85 * np.cos(turn)) for turn in np.linspace(0, 2 * np.pi, 17)],
}
IN_PAGE = """async (inputs) => {
  const bytes = (hex) => Uint8Array.from(hex.match(/../g) ?? [], (pair) => parseInt(pair, 16));
  const hex = (x) => Array.from(new Uint8Array(x.buffer), (byte) => byte.toString(16).padStart(2, "0")).join("");
  const arrays = inputs.map(([type, text]) => new globalThis[type](bytes(text).buffer));
  const model = await (await import("./model.mjs")).load();
  await model.run(...arrays);
  return (await model.run(...arrays)).map(hex);
}"""


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    require("chromium")
    with playwright.sync_playwright() as driver:
        options = ["--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader"]
        yield driver.chromium.launch(executable_path=shutil.which("chromium"), args=options)


@pytest.fixture
def visit(browser):
    class Quiet(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    servers, page = [], browser.new_page(viewport={"width": 720, "height": 560})

    def open_folder(folder, needs_webgpu):
        servers.append(http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Quiet, directory=folder)))
        threading.Thread(target=servers[-1].serve_forever, args=(0.02,)).start()
        page.goto(f"http://127.0.0.1:{servers[-1].server_port}/")
        if needs_webgpu and not page.evaluate("async () => Boolean(await navigator.gpu?.requestAdapter())"):
            pytest.skip("this browser offers no WebGPU adapter")
        return page

    yield open_folder
    page.close()
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    pytest.importorskip("mlxtend", reason="needs the examples extra")
    pytest.importorskip("ziglang", reason="needs the export extra")
    folder = tmp_path_factory.mktemp("digits")
    command = [sys.executable, BOARD.parents[1] / "ship_digits.py", "--epochs", "3", "--folder", folder]
    return folder, subprocess.check_output(command, text=True)


@pytest.mark.parametrize(("target", "engine"), [("wasm32", "WebAssembly"), ("webgpu", "WebGPU")])
def test_the_page_reads_what_is_drawn(shipped, visit, target, engine):
    from playwright.sync_api import expect

    page = visit(shipped[0] / "page", target == "webgpu")
    page.select_option("select", target)
    expect(page.locator("#status")).to_have_text(f"Running on {engine}.", timeout=60_000)
    corner = page.locator("canvas").bounding_box()
    for digit, points in DRAWINGS.items():
        page.click("button")
        expect(page.locator("#digit")).to_have_text("")
        for n, (x, y) in enumerate(points):
            page.mouse.move(corner["x"] + x, corner["y"] + y)
            if n == 0:
                page.mouse.down()
        page.mouse.up()
        expect(page.locator("#digit")).to_have_text(digit, timeout=60_000)
    page.screenshot(path=shipped[0] / f"{target}.png")


def test_the_firmware_reads_its_picture(shipped):
    (folder, printed), emulator = shipped, NATIVE["thumbv7em"][1]
    require(emulator[0])
    board = subprocess.run(
        [*emulator, folder / "firmware/digits.elf"], capture_output=True, text=True, input="", timeout=60
    )
    assert board.returncode == 0
    assert f"picture of a {board.stderr.rpartition('This is a ')[2].strip()} to read" in printed


@pytest.mark.parametrize(
    "name", [n if n == "transformer" else pytest.param(n, marks=pytest.mark.thorough) for n in MODELS]
)
def test_webgpu_gives_pythons_outputs(visit, name, tmp_path):
    program, inputs, expected = captured(name)
    bz.export.build(program, "webgpu", tmp_path)
    lines = visit(tmp_path, needs_webgpu=True).evaluate(IN_PAGE, list(map(typed_array, inputs)))
    for actual, wanted in zip(decoded(lines, program), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=1e-4, strict=True)

"""Uses a page in headless Chromium with a real pointer and keys, through the DevTools protocol on a pipe."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "devices"))
import chromium

PATIENCE_SECONDS = 240


class Browser:
    """One tab. `complaints` has all that reached its console, and `requests` every address that it asked for."""

    def __init__(self, process):
        self.process, self.unread, self.last_id, self.session = process, b"", 0, {}
        self.complaints, self.requests = [], []
        target = self.send("Target.createTarget", url="about:blank")
        self.session = self.send("Target.attachToTarget", **target, flatten=True)
        for domain in ("Runtime", "Log", "Network", "Page"):
            self.send(f"{domain}.enable")
        self.send("Emulation.setDeviceMetricsOverride", width=1280, height=760, deviceScaleFactor=1, mobile=False)

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], PATIENCE_SECONDS)[0], "Chromium does not answer"
            more = self.process.stdout.read(1 << 20)
            assert more, "Chromium has ended"
            self.unread += more
        message, _, self.unread = self.unread.partition(b"\0")
        return json.loads(message)

    def send(self, method, **parameters):
        self.last_id += 1
        command = {"id": self.last_id, "method": method, "params": parameters, **self.session}
        self.process.stdin.write(json.dumps(command).encode() + b"\0")
        while (message := self.receive()).get("id") != self.last_id:
            if message["method"] in ("Runtime.consoleAPICalled", "Runtime.exceptionThrown", "Log.entryAdded"):
                self.complaints.append(message["params"])
            elif message["method"] == "Network.requestWillBeSent":
                self.requests.append(message["params"]["request"]["url"])
        assert "error" not in message, message
        return message["result"]

    def evaluate(self, expression):
        answer = self.send("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not self.evaluate(f"Boolean({condition})"):
            assert not self.complaints and time.monotonic() < deadline, (condition, self.complaints)
            time.sleep(0.02)

    def wait_for(self, selector):
        self.wait_until(f"document.querySelector({json.dumps(selector)})")

    def settle(self):
        """Lets the page handle its events and paint."""
        for queue in ("requestAnimationFrame", "setTimeout", "requestAnimationFrame"):
            self.evaluate(f"new Promise(done => {queue}(done))")

    def open(self, path, place=""):
        for address in ("about:blank", path.as_uri() + place):
            self.send("Page.navigate", url=address)
            self.wait_until(f"location.protocol == '{address.split(':')[0]}:' && document.readyState == 'complete'")
        self.settle()

    def each(self, selector, expression):
        """`expression` of `element`, for all that match."""
        return self.evaluate(f"Array.from(document.querySelectorAll({json.dumps(selector)}), element => {expression})")

    def texts(self, selector):
        return self.each(selector, "element.textContent")

    def box(self, selector):
        self.wait_for(selector)
        return self.each(selector, "element.getBoundingClientRect().toJSON()")[0]

    def mouse(self, kind, x, y, **more):
        self.send("Input.dispatchMouseEvent", type=f"mouse{kind}", x=x, y=y, **more)

    def drag(self, start, end):
        self.mouse("Pressed", *start, button="left", clickCount=1)
        self.mouse("Moved", *end, button="left", buttons=1)
        self.mouse("Released", *end, button="left", clickCount=1)
        self.settle()

    def click(self, selector):
        box = self.box(selector)
        middle = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        self.drag(middle, middle)

    def press(self, key):
        for kind in ("keyDown", "keyUp"):
            self.send("Input.dispatchKeyEvent", type=kind, key=key, windowsVirtualKeyCode=13 if key == "Enter" else 0)
        self.settle()


@contextlib.contextmanager
def started():
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        # Chromium reads commands from descriptor 3, and answers on 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", chromium.executable()]
        command += [*chromium.FLAGS, "--disable-gpu", "--remote-debugging-pipe", f"--user-data-dir={profile}"]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0, start_new_session=True) as process:
            try:
                yield Browser(process)
            finally:
                os.killpg(process.pid, signal.SIGKILL)

"""A model that logs which process predicts which rows, and blocks while the file `gate` exists."""

import os
import time
from pathlib import Path

FIRST_BLOCKED_ROW = 200


class BlockingModel:
    feature_names_in_ = ("a", "b", "n")

    def __init__(self, directory):
        self.directory = str(directory)

    def __setstate__(self, state):
        self.__dict__ = state
        self._append_log("opened", 0)

    def predict(self, frame):
        numbers = frame["n"][frame["n"] >= 0]  # the background's are negative
        if len(numbers) > 1000:
            first = int(numbers.min())
            self._append_log("worked", first)
            while first >= FIRST_BLOCKED_ROW and Path(self.directory, "gate").exists():
                time.sleep(0.02)
            if first >= FIRST_BLOCKED_ROW and Path(self.directory, "fail").exists():
                raise ValueError("told to fail")
        return frame["a"] * frame["b"] + frame["n"] / 100

    def _append_log(self, name, number):
        with Path(self.directory, name).open("a") as log:
            log.write(f"{os.getpid()} {number}\n")

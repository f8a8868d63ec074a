"""Eight slots that spend as fast as they can, in a child that is forked afresh for each kill.

Reads a line to start a child and prints its id; reads another to reap it.
"""

import os
import random
import sys
import threading
import time
from contextlib import suppress
from datetime import timedelta
from itertools import count

from potluck.errors import ProviderError
from potluck.logs import configure_logs
from potluck.seam import WorkUnit
from potluck.wire import Lease
from potluck_client import ladder, unit_model
from potluck_client.models import Models
from potluck_client.settings import load_settings


def slot(name, models):
    for number in count():
        unit = WorkUnit(id=f"{name}-{number}", plugin="identity", spec={})
        with suppress(ProviderError):
            # No check of `affordable_units`: the reservation alone has to hold the cap.
            models.for_lease(Lease(id="l", unit=unit, seconds=60))(
                "s", "p" * random.randrange(4000)
            )
        time.sleep(0.002)


configure_logs(level=50)
unit_model.FIRST_BACKOFF_SECONDS = 0.001
ladder.FIRST_REST = timedelta(milliseconds=1)
Models(load_settings())  # so that each child starts with its imports done
while sys.stdin.readline():
    if not (child := os.fork()):
        random.seed(os.getpid())
        models = Models(load_settings())
        for name in (f"{os.getpid()}-{number}" for number in range(8)):
            threading.Thread(target=slot, args=(name, models), daemon=True).start()
        time.sleep(60)
        os._exit(0)
    print(child, flush=True)
    sys.stdin.readline()
    print(os.waitpid(child, 0)[1], flush=True)

"""Checks `provider*:::`. It looks at every process, so it is run only in a pid namespace of its own, or in a guest."""
import re
import sys
from pathlib import Path

from support import dowse
from tracing import PLUGIN, PUPPET, finish, running, tell, tell_until_seen, tracer

puppet, plugin = (Path(sys.argv[1]) / fixture.name for fixture in (PUPPET, PLUGIN))
assert "no running process" in dowse("-n", "dowsepuppet*:::start", status=1).stderr

with running(puppet) as first, running(puppet) as second:
    listing = dowse("-ln", "dowsepuppet*:::start").stdout
    assert re.findall(r"dowsepuppet(\d+)", listing) == [str(first.pid), str(second.pid)], listing

    script = ("dowsepuppet*:::start, dowseplugin*:::work, dowselate*:::ready"
              '/arg0 > 0 && !seen[probename, arg0]++/ { printf("%d\\n", arg0); }')
    with tracer(script, "-Z") as tracing, running(puppet) as future:
        for process in first, second, future:
            tell(process, "tick")
            assert tracing.stdout.readline() == f"{process.pid}\n"
        assert tell_until_seen(tracing, future, f"load={plugin}") == "5"
        tell(first, "provide")
        assert tell_until_seen(tracing, first, "ready") == "1"
        assert finish(tracing) == []

# A file that is new to dowse is ahead of its probes, unless dowse has started the program.
script = "dowsepuppet*:::start, dowseplugin*:::work { seen = 1; } END { trace(lost()); }"
for order, lost in ("tick", "0"), (f"load={plugin}", "1"):
    with running(puppet) as first, tracer(script, "-Z") as tracing, running(puppet) as future:
        tell(future, order)
        assert finish(tracing) == [lost], order
assert dowse("-qZ", "-n", script, "-c", f"{puppet} load={plugin}").stdout.split()[-1] == "0"
